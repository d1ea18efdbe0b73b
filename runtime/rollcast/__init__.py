"""Distributed reinforcement learning: kill anything, get the same model.

Each name is imported on first use, so that an actor or a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rollcast.version import __version__ as __version__

if TYPE_CHECKING:  # For type checkers, editors and the API reference. It repeats the table below.
    from rollcast.algorithms.custom import Batch as Batch
    from rollcast.algorithms.custom import CustomAlgorithm as CustomAlgorithm
    from rollcast.api import RunFailedError as RunFailedError
    from rollcast.api import RunResult as RunResult
    from rollcast.api import SweepResult as SweepResult
    from rollcast.api import run as run
    from rollcast.episodic.actor_proxy import ActorProxy as ActorProxy
    from rollcast.episodic.actor_worker import ActorWorker as ActorWorker
    from rollcast.episodic.agent_manager import AgentManager as AgentManager
    from rollcast.episodic.errors import ModelFileError as ModelFileError
    from rollcast.episodic.errors import RolloutError as RolloutError
    from rollcast.episodic.experience import concat_experiences_by_agent as concat_experiences_by_agent
    from rollcast.episodic.protocol import MessageType as MessageType
    from rollcast.episodic.protocol import PayloadKey as PayloadKey
    from rollcast.episodic.protocol import RolloutMode as RolloutMode
    from rollcast.episodic.scheduler import LinearParameterScheduler as LinearParameterScheduler
    from rollcast.episodic.scheduler import Scheduler as Scheduler
    from rollcast.episodic.scheduler import TwoPhaseLinearParameterScheduler as TwoPhaseLinearParameterScheduler
    from rollcast.episodic.shaping import AgentManagerMode as AgentManagerMode
    from rollcast.episodic.shaping import SimpleAgentManager as SimpleAgentManager
    from rollcast.episodic.simple_actor import SimpleActor as SimpleActor
    from rollcast.episodic.simple_learner import SimpleLearner as SimpleLearner
    from rollcast.launcher.callback import RunEvent as RunEvent
    from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE as KILL_ALL_EXIT_CODE
    from rollcast.lifecycle.exit_codes import NON_RESTART_EXIT_CODE as NON_RESTART_EXIT_CODE
    from rollcast.messaging.dist import dist as dist
    from rollcast.messaging.driver import DriverType as DriverType
    from rollcast.messaging.driver import DummyLogger as DummyLogger
    from rollcast.messaging.driver import ZmqDriver as ZmqDriver
    from rollcast.messaging.errors import CodecError as CodecError
    from rollcast.messaging.errors import MinimalPeersError as MinimalPeersError
    from rollcast.messaging.errors import PeerLostError as PeerLostError
    from rollcast.messaging.errors import ProtocolMismatchError as ProtocolMismatchError
    from rollcast.messaging.errors import ProxyConfigError as ProxyConfigError
    from rollcast.messaging.errors import RedisConnectionError as RedisConnectionError
    from rollcast.messaging.errors import SupersededError as SupersededError
    from rollcast.messaging.message import Message as Message
    from rollcast.messaging.message import NotificationSessionStage as NotificationSessionStage
    from rollcast.messaging.message import SessionMessage as SessionMessage
    from rollcast.messaging.message import SessionType as SessionType
    from rollcast.messaging.message import TaskSessionStage as TaskSessionStage
    from rollcast.messaging.proxy import Proxy as Proxy
    from rollcast.messaging.register_table import RegisterTable as RegisterTable
    from rollcast.models.networks import ActorCritic as ActorCritic
    from rollcast.models.obs_batch import ObsBatch as ObsBatch
    from rollcast.models.q_networks import ActorTwinCritics as ActorTwinCritics
    from rollcast.models.q_networks import QNetwork as QNetwork
    from rollcast.policies.policy import Policy as Policy
    from rollcast.policies.policy import Team as Team
    from rollcast.policies.policy_file import load_policy as load_policy
    from rollcast.spec.problems import JobError as JobError
    from rollcast.training.commander import BaseCommander as BaseCommander
    from rollcast.training.commander import Board as Board
    from rollcast.training.commander import CollectorResult as CollectorResult
    from rollcast.training.commander import CollectorTask as CollectorTask
    from rollcast.training.commander import LearnerTask as LearnerTask
    from rollcast.training.commander import NaiveCommander as NaiveCommander
    from rollcast.training.commander import register_commander as register_commander

_MODULE_OF = {
    "Batch": "algorithms.custom",
    "CustomAlgorithm": "algorithms.custom",
    "RunFailedError": "api",
    "RunResult": "api",
    "SweepResult": "api",
    "run": "api",
    "ActorProxy": "episodic.actor_proxy",
    "ActorWorker": "episodic.actor_worker",
    "AgentManager": "episodic.agent_manager",
    "ModelFileError": "episodic.errors",
    "RolloutError": "episodic.errors",
    "concat_experiences_by_agent": "episodic.experience",
    "MessageType": "episodic.protocol",
    "PayloadKey": "episodic.protocol",
    "RolloutMode": "episodic.protocol",
    "LinearParameterScheduler": "episodic.scheduler",
    "Scheduler": "episodic.scheduler",
    "TwoPhaseLinearParameterScheduler": "episodic.scheduler",
    "AgentManagerMode": "episodic.shaping",
    "SimpleAgentManager": "episodic.shaping",
    "SimpleActor": "episodic.simple_actor",
    "SimpleLearner": "episodic.simple_learner",
    "RunEvent": "launcher.callback",
    "KILL_ALL_EXIT_CODE": "lifecycle.exit_codes",
    "NON_RESTART_EXIT_CODE": "lifecycle.exit_codes",
    "dist": "messaging.dist",
    "DriverType": "messaging.driver",
    "DummyLogger": "messaging.driver",
    "ZmqDriver": "messaging.driver",
    "CodecError": "messaging.errors",
    "MinimalPeersError": "messaging.errors",
    "PeerLostError": "messaging.errors",
    "ProtocolMismatchError": "messaging.errors",
    "ProxyConfigError": "messaging.errors",
    "RedisConnectionError": "messaging.errors",
    "SupersededError": "messaging.errors",
    "Message": "messaging.message",
    "NotificationSessionStage": "messaging.message",
    "SessionMessage": "messaging.message",
    "SessionType": "messaging.message",
    "TaskSessionStage": "messaging.message",
    "Proxy": "messaging.proxy",
    "RegisterTable": "messaging.register_table",
    "ActorCritic": "models.networks",
    "ObsBatch": "models.obs_batch",
    "ActorTwinCritics": "models.q_networks",
    "QNetwork": "models.q_networks",
    "Policy": "policies.policy",
    "Team": "policies.policy",
    "load_policy": "policies.policy_file",
    "JobError": "spec.problems",
    "BaseCommander": "training.commander",
    "Board": "training.commander",
    "CollectorResult": "training.commander",
    "CollectorTask": "training.commander",
    "LearnerTask": "training.commander",
    "NaiveCommander": "training.commander",
    "register_commander": "training.commander",
}
# These need pydantic or torch, so `from rollcast import *` leaves them out.
_HEAVY = (
    *("ActorCritic", "ActorTwinCritics", "Batch", "CustomAlgorithm", "ObsBatch", "QNetwork"),
    *("JobError", "RunFailedError", "RunResult", "SweepResult", "run"),
)

__all__ = [name for name in _MODULE_OF if name not in _HEAVY]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name))


def __dir__() -> list[str]:
    return list(_MODULE_OF)
