"""Distributed reinforcement learning: kill anything, get the same model.

Names are imported on first use, so that an actor or a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollcast.algorithms.custom import Batch as Batch
    from rollcast.algorithms.custom import CustomAlgorithm as CustomAlgorithm
    from rollcast.api import RunFailedError as RunFailedError
    from rollcast.api import RunResult as RunResult
    from rollcast.api import run as run
    from rollcast.episodic.actor_proxy import ActorProxy
    from rollcast.episodic.actor_worker import ActorWorker
    from rollcast.episodic.agent_manager import AgentManager
    from rollcast.episodic.errors import ModelFileError, RolloutError
    from rollcast.episodic.experience import concat_experiences_by_agent
    from rollcast.episodic.protocol import MessageType, PayloadKey, RolloutMode
    from rollcast.episodic.scheduler import LinearParameterScheduler, Scheduler, TwoPhaseLinearParameterScheduler
    from rollcast.episodic.shaping import AgentManagerMode, SimpleAgentManager
    from rollcast.episodic.simple_actor import SimpleActor
    from rollcast.episodic.simple_learner import SimpleLearner
    from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE, NON_RESTART_EXIT_CODE
    from rollcast.messaging.dist import dist
    from rollcast.messaging.driver import DriverType, DummyLogger, ZmqDriver
    from rollcast.messaging.errors import (
        CodecError,
        MinimalPeersError,
        PeerLostError,
        ProtocolMismatchError,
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
    from rollcast.spec.problems import JobError as JobError
    from rollcast.training.commander import (
        BaseCommander,
        Board,
        CollectorResult,
        CollectorTask,
        LearnerTask,
        NaiveCommander,
        register_commander,
    )
    from rollcast.training.policy_file import load_policy

__all__ = [
    "KILL_ALL_EXIT_CODE",
    "NON_RESTART_EXIT_CODE",
    "ActorProxy",
    "ActorWorker",
    "AgentManager",
    "AgentManagerMode",
    "BaseCommander",
    "Board",
    "CodecError",
    "CollectorResult",
    "CollectorTask",
    "DriverType",
    "DummyLogger",
    "LearnerTask",
    "LinearParameterScheduler",
    "Message",
    "MessageType",
    "MinimalPeersError",
    "ModelFileError",
    "NaiveCommander",
    "NotificationSessionStage",
    "PayloadKey",
    "PeerLostError",
    "ProtocolMismatchError",
    "Proxy",
    "ProxyConfigError",
    "RedisConnectionError",
    "RegisterTable",
    "RolloutError",
    "RolloutMode",
    "Scheduler",
    "SessionMessage",
    "SessionType",
    "SimpleActor",
    "SimpleAgentManager",
    "SimpleLearner",
    "SupersededError",
    "TaskSessionStage",
    "TwoPhaseLinearParameterScheduler",
    "ZmqDriver",
    "concat_experiences_by_agent",
    "dist",
    "load_policy",
    "register_commander",
]
# These need pydantic or torch, so `from rollcast import *` leaves them out.
_HEAVY = ["Batch", "CustomAlgorithm", "JobError", "RunFailedError", "RunResult", "run"]

# Lightest first: a name comes from the first of these that has it.
_MODULES = (
    "lifecycle.exit_codes",
    "messaging.errors",
    "messaging.message",
    "messaging.register_table",
    "messaging.driver",
    "messaging.proxy",
    "messaging.dist",
    "episodic.protocol",
    "episodic.errors",
    "episodic.experience",
    "episodic.scheduler",
    "episodic.agent_manager",
    "episodic.shaping",
    "episodic.simple_actor",
    "episodic.simple_learner",
    "episodic.actor_worker",
    "episodic.actor_proxy",
    "training.policy_file",
    "training.commander",
    "spec.problems",
    "api",
    "algorithms.custom",
)


def __getattr__(name: str) -> Any:
    if name in __dir__():
        for module in _MODULES:
            names = vars(import_module(f"{__name__}.{module}"))
            if name in names:
                return globals().setdefault(name, names[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__ + _HEAVY
