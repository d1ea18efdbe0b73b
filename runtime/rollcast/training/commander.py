"""The commander: a plug-in, inside the learner, that says what is collected and when the learner learns.

Which actor runs a task, and what happens when that actor dies, is the dispatcher's business.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # `from rollcast import *` stays light.
    from rollcast.spec.training import Training

TASKS_PER_ACTOR = 2
"""In async mode: one that it works on, and one so that it need not wait for the learner."""


@dataclass(frozen=True)
class CollectorTask:
    """One rollout of one shard."""

    shard: int
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    """They go over the job's `env.kwargs`, in each episode that begins during this task."""
    epsilon: float | None = None
    """For DQN and SAC, the share of random actions. None leaves it to the algorithm."""


@dataclass(frozen=True)
class CollectorResult:
    steps: int
    returns: Sequence[float]
    """Of the episodes that ended. With several agents, the mean of theirs."""
    agent_returns: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class LearnerTask:
    """One update, from the oldest rollouts in the queue."""

    rollouts: int


@dataclass
class Board:
    """Where the job stands. It is brought up to date before each hook."""

    training: "Training"
    steps: int = 0
    updates: int = 0
    mean_return: float | None = None
    """Of the last 100 training episodes."""
    idle_shards: Sequence[int] = ()
    """Those that can take a task now, the best first."""
    collecting: int = 0
    """Collector tasks that are out."""
    queued: int = 0
    """Rollouts that wait for the learner."""
    batch: int = 1
    """The rollouts that the algorithm would take for its next update."""


class BaseCommander(ABC):
    """Keep whatever must survive a restart in `self.state`, as JSON values. It is part of every checkpoint."""

    def __init__(self, config: Mapping[str, Any], board: Board) -> None:
        self.config, self.board = config, board
        self.state: dict[str, Any] = {}
        self.collector_task_space = 0
        """How many actors are ready."""

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        """Every setting that the job's `commander.config` may give, with its default."""
        return {}

    @abstractmethod
    def get_collector_task(self) -> CollectorTask | None:
        """A task for one of `board.idle_shards`, or None when the task space is full."""

    @abstractmethod
    def get_learner_task(self) -> LearnerTask | None:
        """A task for some of `board.queued`, or None to wait for more."""

    def judge_collector_finish(self, task: CollectorTask, result: CollectorResult) -> bool:
        """Called for each rollout. False runs the same task again, for the shard's next one."""
        return True

    def finish_collector_task(self, task: CollectorTask, result: CollectorResult) -> None:
        """Called with the task's last rollout."""

    def notify_fail_collector_task(self, task: CollectorTask, cause: str) -> None:
        """The task raised an error, or its actor was lost. It is handed out again by itself."""

    def update_learner_info(self, task: LearnerTask, info: Mapping[str, float]) -> None:
        """Called after each update, with its figures."""

    def finish_learner_task(self, task: LearnerTask, info: Mapping[str, float]) -> None:
        """Called next."""

    def judge_learner_finish(self, task: LearnerTask, info: Mapping[str, float]) -> bool:
        """Called last. True ends the job before its `steps`, with the policy as it is."""
        return False

    def notify_fail_learner_task(self, task: LearnerTask, cause: str) -> None:
        """The update raised an error, with which the learner is about to exit."""

    def increase_collector_task_space(self) -> None:
        """An actor has become ready."""
        self.collector_task_space += 1

    def decrease_collector_task_space(self) -> None:
        """An actor has gone."""
        self.collector_task_space -= 1


_Class = TypeVar("_Class", bound=type[BaseCommander])
REGISTERED: dict[str, type[BaseCommander]] = {}


def register_commander(name: str) -> Callable[[_Class], _Class]:
    """A class decorator, after which a job file can give `name` as `commander.name`."""
    if not isinstance(name, str):
        raise TypeError('register_commander takes a name: @register_commander("mine")')

    def register(cls: _Class) -> _Class:
        taken = REGISTERED.get(name, cls)
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ValueError(f"{name!r} is already the name of {taken.__module__}:{taken.__qualname__}")
        REGISTERED[name] = cls
        return cls

    return register


@register_commander("naive")
class NaiveCommander(BaseCommander):
    """In sync mode, every shard in every round. In async mode, enough to keep both the actors and the learner busy."""

    def get_collector_task(self) -> CollectorTask | None:
        board, actors = self.board, self.collector_task_space
        if board.training.mode == "async" and (
            board.collecting >= TASKS_PER_ACTOR * actors or board.queued >= max(2 * board.batch, actors)
        ):
            return None
        return CollectorTask(board.idle_shards[0]) if board.idle_shards else None

    def get_learner_task(self) -> LearnerTask | None:
        return LearnerTask(self.board.batch) if self.board.queued >= self.board.batch else None
