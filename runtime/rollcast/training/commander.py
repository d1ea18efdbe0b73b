"""The commander: a plug-in, inside the learner, that says what is collected and when the learner learns.

It does not choose which actor runs a task, nor retry a task whose actor dies: the dispatcher does that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:  # Importing it would make `from rollcast import *` load pydantic.
    from rollcast.spec.training import Training

TASKS_PER_ACTOR = 2
"""In async mode an actor has one task to work on, and one more so that it need not wait for the learner."""


@dataclass(frozen=True)
class CollectorTask:
    """A commander's request for one rollout of one shard."""

    shard: int
    """The shard to run. It must be one of `board.idle_shards`."""
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that override the job's `env.kwargs`, in each episode that begins during this task."""
    epsilon: float | None = None
    """For DQN, SAC and TD3, the share of random actions. None leaves it to the algorithm."""


@dataclass(frozen=True)
class CollectorResult:
    """What a commander is told about one rollout."""

    steps: int
    """The number of environment steps in the rollout."""
    returns: Sequence[float]
    """The return of each episode that ended in it. With several agents, that is the mean of their returns."""
    agent_returns: Mapping[str, Sequence[float]]
    """The same for each agent of a PettingZoo environment. It is empty for a Gymnasium environment."""


@dataclass(frozen=True)
class LearnerTask:
    """A commander's request for one update."""

    rollouts: int
    """How many rollouts to learn from. They are the oldest in the queue."""


@dataclass
class Board:
    """The job's progress, as a commander reads it from `self.board`. It is brought up to date before each hook."""

    training: "Training"
    """The job's `spec.training`, with its field names in snake case."""
    steps: int = 0
    """The number of environment steps that have been learned from."""
    updates: int = 0
    """The number of updates so far."""
    mean_return: float | None = None
    """The mean return of the last 100 training episodes, or None before the first has ended."""
    idle_shards: Sequence[int] = ()
    """The shards that can take a task now, the best first."""
    collecting: int = 0
    """The number of collector tasks whose rollouts have not arrived yet."""
    queued: int = 0
    """The number of rollouts that wait for the learner."""
    batch: int = 1
    """The number of rollouts that the algorithm would take for its next update."""


class BaseCommander(ABC):
    """The base class of a commander, which decides what is collected and when the learner learns.

    Its hooks have DI-engine's names. Keep whatever must survive a restart in `self.state`.
    """

    def __init__(self, config: Mapping[str, Any], board: Board) -> None:
        self.config = config
        """`default_config()`, overridden by the job's `commander.config`."""
        self.board = board
        """The job's progress."""
        self.state: dict[str, Any] = {}
        """JSON values, of at most 1 MiB, that go into every checkpoint and come back when the learner resumes."""
        self.collector_task_space = 0
        """The number of actors that are ready for tasks."""

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        """Returns every setting that the job's `commander.config` may give, with its default."""
        return {}

    @abstractmethod
    def get_collector_task(self) -> CollectorTask | None:
        """Returns a task for one of `board.idle_shards`, or None to hand out no more for now."""

    @abstractmethod
    def get_learner_task(self) -> LearnerTask | None:
        """Returns a task for some of the `board.queued` rollouts, or None to wait for more."""

    def judge_collector_finish(self, task: CollectorTask, result: CollectorResult) -> bool:
        """Is called for each rollout. Return False to run the same task again, for the shard's next rollout."""
        return True

    def finish_collector_task(self, task: CollectorTask, result: CollectorResult) -> None:
        """Is called with a task's last rollout, after `judge_collector_finish` has returned True."""

    def notify_fail_collector_task(self, task: CollectorTask, cause: str) -> None:
        """Is called when a task has raised an error or lost its actor. The task is retried without your help."""

    def update_learner_info(self, task: LearnerTask, info: Mapping[str, float]) -> None:
        """Is called after each update. `info` has `steps`, `updates`, `policyLag` and the algorithm's metrics."""

    def finish_learner_task(self, task: LearnerTask, info: Mapping[str, float]) -> None:
        """Is called after `update_learner_info`, with the same arguments."""

    def judge_learner_finish(self, task: LearnerTask, info: Mapping[str, float]) -> bool:
        """Is called last after each update. Return True to end the job before its `steps`, with the policy as it is."""
        return False

    def notify_fail_learner_task(self, task: LearnerTask, cause: str) -> None:
        """Is called when an update has raised an error, with which the learner is about to exit."""

    def increase_collector_task_space(self) -> None:
        """Is called when an actor has become ready, and counts it."""
        self.collector_task_space += 1

    def decrease_collector_task_space(self) -> None:
        """Is called when an actor has gone, and counts that."""
        self.collector_task_space -= 1


_Class = TypeVar("_Class", bound=type[BaseCommander])
REGISTERED: dict[str, type[BaseCommander]] = {}


def register_commander(name: str) -> Callable[[_Class], _Class]:
    """Returns a class decorator, after which a job file can give `name` as `commander.name`.

    List the class's module in `commander.imports`, so that the learner imports it.
    """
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
    """The default commander. Subclass it to change a part of what it does.

    In sync mode it runs every shard in every round. In async mode it collects enough to keep both the actors and the
    learner busy.
    """

    def get_collector_task(self) -> CollectorTask | None:
        """Returns a task for the first idle shard. In async mode it returns None once the actors have enough."""
        board, actors = self.board, self.collector_task_space
        if board.training.mode == "async" and (
            board.collecting >= TASKS_PER_ACTOR * actors or board.queued >= max(2 * board.batch, actors)
        ):
            return None
        return CollectorTask(board.idle_shards[0]) if board.idle_shards else None

    def get_learner_task(self) -> LearnerTask | None:
        """Returns a task for `board.batch` rollouts, once that many are queued."""
        return LearnerTask(self.board.batch) if self.board.queued >= self.board.batch else None
