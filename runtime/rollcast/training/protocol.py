"""What the learner and its workers send each other. A worker is an actor or an evaluator.

A `Task` goes out inside a `Request`, and a `TaskResult` comes back inside a `Response`. Messages name their classes by
module path, so moving or changing any class that they hold needs a new `messaging.wire.PROTOCOL_VERSION`.
"""

from dataclasses import dataclass, field

from rollcast.envs.factory import EnvConfig
from rollcast.envs.seating import CURRENT
from rollcast.envs.shard_state import ShardState
from rollcast.envs.shards import ShardConfig
from rollcast.envs.spaces import Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout
from rollcast.policies.matches import Match, Opponent
from rollcast.policies.weights import PolicyWeights
from rollcast.training.software import Software

TAG = "task"
"""The tag of every message from the learner to a worker."""


@dataclass(frozen=True)
class RolloutTask:
    """Collect one round of one shard. It holds all that was decided when it was issued, so any retry is the same."""

    shard: int
    round: int
    """The number of rollouts that this shard has given before."""
    epsilon: float = 0.0
    """The share of uniformly random actions."""
    env_kwargs: str = ""
    """The commander's keyword arguments for the environment, as JSON text, or empty if it gave none."""
    commander_set_epsilon: bool = False
    shard_state: ShardState | None = field(default=None, compare=False)
    """Where the shard's environments stand. It is left out for an actor that already has them."""
    noise: float = 0.0
    """The standard deviation of the noise on a deterministic policy's actions."""

    def __str__(self) -> str:
        return f"round {self.round} of shard {self.shard}"


@dataclass(frozen=True)
class EvalTask:
    """Play whole episodes with one policy version."""

    steps: int
    """The steps that the version has learned from, which name it."""
    weights: PolicyWeights = field(compare=False)
    episodes: int
    max_episode_steps: int
    sample: bool = False
    """Whether actions are sampled. Otherwise they are deterministic."""
    env: EnvConfig | None = field(default=None, compare=False)
    """The environment to play in, or None for that of training."""
    opponents: list[Opponent] = field(default_factory=list, compare=False)
    """If there are any, `episodes` are played against each."""

    def __str__(self) -> str:
        return f"the evaluation at step {self.steps}"


@dataclass(frozen=True)
class ProbeTask:
    """Build one environment, and describe its spaces. A worker gets other tasks only after this one has succeeded."""

    def __str__(self) -> str:
        return "building the environment"


@dataclass(frozen=True)
class SpotCheckTask:
    """Repeat the start of a finished rollout in new environments, so that the learner can compare the two."""

    original: RolloutTask
    steps: int
    """How many of the rollout's steps to repeat, after resimulating the episodes that were open at its start."""
    weights: PolicyWeights = field(compare=False)
    """The version that collected it. With remote inference it has no arrays, and `steps` is 0."""
    collected_by: str
    spare_steps: int
    """How many steps of its own environment the actor may have to resimulate afterwards."""

    def __str__(self) -> str:
        return f"the spot check of {self.original}"


Task = RolloutTask | EvalTask | ProbeTask | SpotCheckTask


@dataclass(frozen=True)
class TaskResult:
    """The outcome of one attempt at a task: an `error`, or the output that belongs to the kind of task."""

    rollout: Rollout | None = None
    """The output of a RolloutTask or a SpotCheckTask."""
    eval_returns: list[float] | None = None
    """The output of an EvalTask: each episode's return."""
    matches: dict[str, Match] = field(default_factory=dict)
    """With `eval_returns`, the results against each opponent."""
    env_spec: EnvSpec | None = None
    """The output of a ProbeTask."""
    memory_limit: int = 0
    """With `env_spec`, the most bytes that the worker's process can use."""
    software: Software | None = None
    """With `env_spec`, what the worker had loaded once it had built the environment."""
    declined: bool = False
    """Whether the worker did nothing. A rollout is then sent again, with its shard's state and the weights."""
    seconds: float = 0.0
    """How long a rollout or a spot check took."""
    error: str | None = None
    """Why the attempt failed."""
    unfixable: bool = False
    """Whether another attempt would fail in the same way."""
    restore_error: str | None = None
    """Why the shard's environments could not be brought to where they stood, and so started new episodes."""
    warnings: tuple[str, ...] = ()
    """What the worker has given to `job_warnings.warn` since its last result."""
    fingerprint: dict[str, str] = field(default_factory=dict)
    """A sample of the worker's arithmetic: see `fingerprint.py`."""
    worker: str = ""
    """The worker's name. The pool fills it in."""
    policy_version: int = 0
    """The `updates` of the weights that really collected the rollout."""


@dataclass(frozen=True)
class WorkerConfig:
    """All that a worker needs to know of the job, so that it needs no job file."""

    shards: ShardConfig
    task_timeout_seconds: float


@dataclass(frozen=True)
class Request:
    """One attempt at a task, with whatever this worker lacks for it."""

    ticket: int
    """The attempt's number. Only a response with the current ticket counts."""
    session: tuple[int, ...]
    """The learner's incarnation, how often it has re-executed, and its count of connections to this worker. A worker
    forgets all that it holds when a later session begins."""
    task: Task
    config: WorkerConfig | None = None
    """It comes with the first request of a session."""
    weights: PolicyWeights | None = None
    """A new version to collect with. With remote inference it has no arrays."""
    release: tuple[int, ...] = ()
    """The shards that have moved to other actors, and should be closed."""
    policy_version: int | None = None
    """The version that must collect the rollout. A worker that does not hold it declines the task."""


@dataclass(frozen=True)
class Response:
    """A worker's answer to the `Request` with this ticket."""

    ticket: int
    result: TaskResult


@dataclass(frozen=True)
class InferenceRequest:
    """With remote inference, an actor asks for the policy's outputs in the middle of the task with this ticket."""

    ticket: int
    group: int
    """The number of the policy."""
    observations: Array
    """`[B, ...]`, packed."""
    recurrent_state: Array | None = None
    """`[B, recurrent_size]`, for a policy with an LSTM."""
    version: int = CURRENT
    """In a league, the snapshot that acts."""


@dataclass(frozen=True)
class InferenceResponse:
    """The learner's answer to an `InferenceRequest`."""

    ticket: int
    session: tuple[int, ...]
    outputs: Array
    """`[B, outputs]`, for the action head."""
    recurrent_state: Array | None = None
    """The next recurrent state, for a policy with an LSTM."""
