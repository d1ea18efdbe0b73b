"""Lists what `import rollcast` offers: the exports, their public members, and their arguments."""

import ast
import enum
import importlib.util
import inspect
import pkgutil
import textwrap
from typing import get_type_hints

import rollcast
from tests.helpers.system import ROOT
from tests.interface.listing import REQUIRED, Item

PROTOCOL_METHODS = {f"__{name}__" for name in ("call", "contains", "enter", "exit", "getitem", "iter", "len", "next")}
DOCUMENTED_PATHS = ["rollcast.algorithms.networks.ActorCritic"]
# Rollcast makes the instances of these, so their constructors are not part of the interface.
NOT_CONSTRUCTED_BY_USERS = ("ActorCritic", "ActorTwinCritics", "ObsBatch", "Policy", "QNetwork", "Team")
# What a subclass of a built-in algorithm may override or is given. None stands for every member.
FOR_SUBCLASSES = {
    "PPO": {"loss"},
    "DQN": {"loss", "td_targets", "weighted_mean"},
    "SAC": {"critic_loss", "actor_loss", "td_targets", "alpha"},
    "TD3": {"critic_loss", "actor_loss", "td_targets"},
    **dict.fromkeys(("AlgorithmConfig", "PPOSamples", "ReplayBatch", "TwinCriticBatch", "UpdateContext")),
}
PROGRAMS = ["rollcast.training", "rollcast_operator"]


def items():
    for name in dir(rollcast):
        yield Item(f"export rollcast.{name}", ("in __all__",) if name in rollcast.__all__ else ())
    for path in DOCUMENTED_PATHS:
        yield Item(f"export {path}", (f"is {pkgutil.resolve_name(path).__name__}",))
    for package in PROGRAMS:
        if importlib.util.find_spec(f"{package}.__main__"):
            yield Item(f"program python -m {package}")
    for name in dir(rollcast):
        yield from _export(name, getattr(rollcast, name))
    for name, (cls, documented) in _handed_classes().items():
        if name not in dir(rollcast):
            yield Item(f"python {name}", ("class",))
            yield from _members(name, cls, documented)


def _handed_classes():
    """The classes whose instances users get without importing them, with the members that count (None for all)."""
    runs = ROOT / "tests/storage/format-1"
    algorithms = importlib.import_module("rollcast.algorithms")
    return {
        **{
            f"algorithms.{name}": (getattr(algorithms, name), members)
            for name, members in FOR_SUBCLASSES.items()
            if hasattr(algorithms, name)  # Release 0.1.0 has none.
        },
        "Policy": (type(rollcast.load_policy(runs / "ppo")), {"act", "reset", "steps", "value"}),
        "Team": (type(rollcast.load_policy(runs / "dqn-agents")), {"act", "steps", *PROTOCOL_METHODS}),
        "ActorCritic": (pkgutil.resolve_name(DOCUMENTED_PATHS[0]), {"judge", "values"}),
        "type(Batch.observations)": (get_type_hints(rollcast.Batch)["observations"], {"rows", "select"}),
        "type(Proxy.statistics())": (get_type_hints(rollcast.Proxy.statistics)["return"], None),
    }


def _export(name, value):
    if inspect.isclass(value):
        # The names of our own unexported base classes are not part of the interface.
        bases = [base for base in value.__mro__[1:] if base.__name__ in dir(rollcast) or base.__module__ == "builtins"]
        extends = [f"extends {base.__name__}" for base in bases if base not in (object, BaseException)]
        yield Item(f"python {name}", ("class", *extends))
        if name not in NOT_CONSTRUCTED_BY_USERS and (signature := _constructor(value)):
            yield from _arguments(name, signature.parameters.values())
        yield from _members(name, value)
    elif callable(value):
        yield Item(f"python {name}", ("function",))
        yield from _arguments(name, inspect.signature(value).parameters.values())
    else:
        yield Item(f"python {name}", (f"equals {value!r}",))


def _constructor(cls):
    if issubclass(cls, enum.Enum):
        return None
    try:
        return inspect.signature(cls)
    except ValueError:  # An exception that keeps the built-in constructor.
        return None


def _members(owner, cls, only=None):
    names = {name for base in cls.__mro__ if base.__module__.startswith("rollcast") for name in _defined_by(base)}
    for name in sorted(names if only is None else names & only):
        if name.startswith("_") and name not in PROTOCOL_METHODS:
            continue
        path, member = f"{owner}.{name}", inspect.getattr_static(cls, name, None)
        abstract = (REQUIRED,) if name in getattr(cls, "__abstractmethods__", ()) else ()
        if issubclass(cls, enum.Enum) and name in cls.__members__:
            yield Item(f"python {path}", (f"equals {cls[name].value!r}",))
        elif isinstance(member, classmethod | staticmethod):
            yield Item(f"python {path}", ("class method", *abstract))
            yield from _arguments(path, inspect.signature(getattr(cls, name)).parameters.values())
        elif inspect.isfunction(member):
            yield Item(f"python {path}", ("method", *abstract))
            if name not in PROTOCOL_METHODS:
                yield from _arguments(path, list(inspect.signature(member).parameters.values())[1:])
        else:
            yield Item(f"python {path}", ("attribute", *abstract))


def _defined_by(cls):
    """The names in a class's body, and the attributes that its methods set on `self`."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(cls)))
    stored = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    on_self = [node.attr for node in stored if isinstance(node.value, ast.Name) and node.value.id == "self"]
    return {*vars(cls), *inspect.get_annotations(cls), *on_self}


def _arguments(function, parameters):
    for position, parameter in enumerate(parameters, start=1):
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield Item(f"python {function}(*)", (f"position {position}",))
        elif parameter.kind is parameter.VAR_KEYWORD:
            yield Item(f"python {function}(**)")
        else:
            facts = [] if parameter.kind is parameter.KEYWORD_ONLY else [f"position {position}"]
            facts += [] if parameter.kind is parameter.POSITIONAL_ONLY else ["by name"]
            yield Item(f"python {function}({parameter.name})", (*facts, _default(parameter.default)))


def _default(value):
    if value is inspect.Parameter.empty:
        return REQUIRED
    if isinstance(value, enum.Enum):
        return f"default {type(value).__name__}.{value.name}"
    if value is None or isinstance(value, int | float | str | bytes | tuple):
        return f"default {value!r}"
    return "optional"  # A sentinel or a factory, whose repr is not stable.
