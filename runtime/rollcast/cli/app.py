"""The command line's entry point. Commands import what is heavy only when they run."""

import sys
from typing import Annotated

import typer

from rollcast.cli import cluster, local, playing, results, starting
from rollcast.cli.common import EXIT_BAD_INPUT
from rollcast.extras import MissingExtraError
from rollcast.version import __version__

app = typer.Typer(
    help="Distributed reinforcement learning: kill anything, get the same model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (starting.init, local.run, local.validate, playing.check, local.scale, starting.schema):
    app.command()(command)
for reader in (playing.evaluate, results.plot, results.export):
    app.command(rich_help_panel="With a run folder")(reader)
cluster.register(app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rollcast {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except MissingExtraError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
