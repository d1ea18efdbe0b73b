"""What the learner asks of actors and evaluators, and what they answer."""

from dataclasses import dataclass

from rollcast.algorithms.policy import Snapshot
from rollcast.envs.shard_state import ShardState
from rollcast.envs.shards import ShardConfig
from rollcast.envs.spaces import Array
from rollcast.envs.spec import EnvSpec
from rollcast.envs.trajectory import Rollout

TAG = "order"


@dataclass(frozen=True)
class Describe:
    """Build one environment, and answer with its Cast."""


@dataclass(frozen=True)
class Collect:
    """Run one round of one shard, and answer with its Rollout."""

    shard: int
    round: int
    epsilon: float
    settings: str
    carry: ShardState | None
    """None if the shard already lives with this actor."""
    policy: Snapshot | None = None
    """None if the actor keeps the one that it has. With remote inference it has no parts."""
    release: tuple[int, ...] = ()
    """Shards that now live elsewhere."""


@dataclass(frozen=True)
class Evaluate:
    """Play whole episodes, and answer with their returns."""

    policy: Snapshot
    episodes: int
    max_steps: int


@dataclass(frozen=True)
class Briefing:
    """Comes with the first order of a session, so that an actor needs no job file."""

    layout: ShardConfig
    timeout_seconds: float


@dataclass(frozen=True)
class Order:
    ticket: int
    session: tuple[int, ...]
    """The learner's incarnation and attempt, and its count of connections to this peer. Nothing outlasts a session."""
    briefing: Briefing | None
    work: Describe | Collect | Evaluate


@dataclass(frozen=True)
class Query:
    """Remote inference: an actor's reply to an Order or to an Answer, while its rollout needs more outputs."""

    ticket: int
    part: int
    records: Array
    memory: Array | None = None
    """A recurrent policy's."""


@dataclass(frozen=True)
class Answer:
    ticket: int
    session: tuple[int, ...]
    outputs: Array


@dataclass(frozen=True)
class Result:
    ticket: int
    value: EnvSpec | Rollout | list[float]
    fingerprint: dict[str, str]
    inexact: str | None
    """Why the shard could not be restored."""


@dataclass(frozen=True)
class Failure:
    ticket: int
    cause: str
    unfixable: bool
