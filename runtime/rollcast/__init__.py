"""Distributed reinforcement learning: kill anything, get the same model.

Names are imported on first use, so that an actor or a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE, NON_RESTART_EXIT_CODE
    from rollcast.messaging.dist import dist
    from rollcast.messaging.driver import DriverType, DummyLogger, ZmqDriver
    from rollcast.messaging.errors import (
        CodecError,
        MinimalPeersError,
        PeerLostError,
        ProxyConfigError,
        RedisConnectionError,
        SupersededError,
    )
    from rollcast.messaging.message import (
        Message,
        NotificationSessionStage,
        SessionMessage,
        SessionType,
        TaskSessionStage,
    )
    from rollcast.messaging.proxy import Proxy
    from rollcast.messaging.register_table import RegisterTable
    from rollcast.training.policy_file import load_policy

__all__ = [
    "KILL_ALL_EXIT_CODE",
    "NON_RESTART_EXIT_CODE",
    "CodecError",
    "DriverType",
    "DummyLogger",
    "Message",
    "MinimalPeersError",
    "NotificationSessionStage",
    "PeerLostError",
    "Proxy",
    "ProxyConfigError",
    "RedisConnectionError",
    "RegisterTable",
    "SessionMessage",
    "SessionType",
    "SupersededError",
    "TaskSessionStage",
    "ZmqDriver",
    "dist",
    "load_policy",
]

# Lightest first: a name comes from the first of these that has it.
_MODULES = (
    "lifecycle.exit_codes",
    "messaging.errors",
    "messaging.message",
    "messaging.register_table",
    "messaging.driver",
    "messaging.proxy",
    "messaging.dist",
    "training.policy_file",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            names = vars(import_module(f"{__name__}.{module}"))
            if name in names:
                return globals().setdefault(name, names[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
