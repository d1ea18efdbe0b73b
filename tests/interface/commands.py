"""Lists the commands, with their arguments and flags, and what `pip install` offers."""

import re
import subprocess
import sys
import tomllib
from typing import Annotated, Literal, get_args, get_origin, get_type_hints

import typer.main

from rollcast.cli.app import app
from scripts.lowest_versions import DEVELOPMENT_EXTRAS
from tests.interface.listing import REQUIRED, Item


def items(tree):
    project = tomllib.loads((tree / "pyproject.toml").read_text())["project"]
    yield from (Item(f"program {name}") for name in project["scripts"])
    yield from (Item(f"extra {name}") for name in project["optional-dependencies"] if name not in DEVELOPMENT_EXTRAS)
    yield from _command("command rollcast", typer.main.get_command(app))
    usage = subprocess.check_output([sys.executable, "-m", "rollcast_operator", "--help"], text=True)
    yield from (Item(f"program python -m rollcast_operator {flag}") for flag in re.findall(r"\[(--[\w-]+)", usage))


def _command(name, command):
    yield Item(name)
    # Choices and bounds come from the annotations, because typer's versions keep them in different places.
    hints = get_type_hints(command.callback, include_extras=True)
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for position, argument in enumerate(arguments, start=1):
        yield Item(f"{name} <{position}>", _facts(argument, hints[argument.name]))
    for option in command.params:
        if option.param_type_name == "option":
            facts = ("switch" if option.is_flag else "takes a value", *_facts(option, hints[option.name]))
            yield from (Item(f"{name} {flag}", facts) for flag in [*option.opts, *option.secondary_opts])
    for subname, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {subname}", subcommand)


def _facts(parameter, hint):
    annotation, settings = get_args(hint) if get_origin(hint) is Annotated else (hint, None)
    facts = [REQUIRED] if parameter.required else []
    if parameter.multiple or parameter.nargs == -1:
        facts.append("repeatable")
    if parameter.default is not None:
        facts.append(f"default {parameter.default}")
    if get_origin(annotation) is Literal:
        facts.append(f"one of {', '.join(get_args(annotation))}")
    for words, attribute in (("at least", "min"), ("at most", "max")):
        if (bound := getattr(settings, attribute, None)) is not None:
            facts.append(f"{words} {bound}")
    return tuple(facts)
