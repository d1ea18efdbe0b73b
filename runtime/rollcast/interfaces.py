"""The few interfaces between acting, learning and saving. Each names the classes that implement it.

Array shapes use these letters throughout Rollcast: T for time steps, and B for the rows of a batch or the columns of a
trajectory. `obs` or `...` is the shape of one observation. `act` is the number of values in one action, and a Discrete
action has no such axis.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from rollcast.envs.trajectory import Trajectory
    from rollcast.policies.weights import PolicyWeights
    from rollcast.training.protocol import Task, TaskResult

Arrays = dict[str, NDArray[Any]]
"""Arrays by name, such as a network's weights."""
Metrics = dict[str, float]
"""Numbers by name, such as an update's losses. They become the columns of metrics.jsonl."""
Segments = Mapping[str, Callable[[], Arrays]]
"""Parts of a replay buffer, by name. Each is read only when it is called, so a buffer is never in memory twice."""
CriticKind = Literal["V(s)", "Q(s)", "Q(s, a)"]
"""What a value function gives: a state's value, the Q value of every discrete action, or that of one given action."""


@dataclass
class State:
    """What an object puts into a checkpoint."""

    values: dict[str, Any] = field(default_factory=dict)
    """Anything that JSON can hold."""
    arrays: Arrays = field(default_factory=dict)
    segments: Segments = field(default_factory=dict)
    """Each is a file of its own, which is written once and shared by later checkpoints."""


class Saveable(Protocol):
    """The owner of one piece of a job's state. `training/learner/state.py` lists them all."""

    def state_dict(self) -> State:
        """Returns all that this object needs to go on after a restart."""

    def load_state_dict(self, state: State) -> None:
        """Restores what `state_dict` returned. `state` may also hold other owners' keys, which are ignored."""


@dataclass(frozen=True)
class UpdateContext:
    """Where one update lies in the job."""

    update: int
    """The number of updates before this one."""
    steps_before: int
    """The environment steps that earlier updates have learned from."""
    steps_after: int
    """The same, with this update's rollouts."""
    progress: float
    """The fraction of the job that was done before this update, from 0 to 1. Schedules follow it."""
    on_gradient_step: Callable[[], None]
    """The algorithm calls this after each gradient step, so that actors who wait for remote inference get answers."""


class Algorithm(Saveable, Protocol):
    """Trains one policy. The built-in ones are in `algorithms/`, one to a file.

    Its `state_dict` has arrays and segments only: keep a counter as an array of one number.
    """

    @property
    def replay_size(self) -> int:
        """The number of transitions in its replay buffer, or 0 if it has none."""

    @property
    def on_core(self) -> bool:
        """Whether it learns on the compiled core, and not in torch."""

    @property
    def not_reproducible(self) -> str | None:
        """Why a user's network or algorithm will not give the same weights in another run, or None if it will."""

    def update(self, trajectories: Sequence["Trajectory"], context: UpdateContext) -> Metrics:
        """Learns from one trajectory of each rollout, and returns the means of its metrics over the gradient steps."""

    def weights(self) -> Arrays:
        """Returns a copy of the policy's weights and its observation normalizer, as a policy file holds them."""

    def load_weights(self, weights: Arrays, steps: int) -> None:
        """Starts from an earlier run's `weights()`, whose normalizer has seen `steps` observations."""


class ActionHead(Protocol):
    """Turns a policy network's outputs into actions, in NumPy. The implementations are in `policies/heads.py`."""

    squashed: bool
    """Whether a continuous action is the tanh of an output, scaled to the space's bounds."""
    critic: CriticKind
    """The kind of value function that a policy with this head has, which `Policy.value` reads."""

    def sample(
        self, outputs: NDArray[Any], epsilon: float, rng: np.random.Generator, noise: float = 0.0
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """From outputs `[B, outputs]`, returns actions `[B, act]` to explore with, and their log probabilities `[B]`.

        `epsilon` is the probability of a uniformly random action. Only the heads of off-policy algorithms use it.
        `noise` is the standard deviation of what a deterministic head adds to its actions.
        """

    def mode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """From outputs `[B, outputs]`, returns the deterministic actions `[B, act]`."""

    def probabilities(self, outputs: NDArray[Any]) -> list[NDArray[Any]]:
        """For each discrete choice, returns the probability `[B, options]` that `sample` picks each option."""


class ActorPool(Protocol):
    """The trainer's view of the actors and evaluators: tasks go in, and results come out.

    `training/pool/remote.py` implements it with other processes, and `training/pool/inline.py` within the learner's.
    """

    @property
    def actors(self) -> int:
        """The number of actors that have built the environment, and so can take tasks."""

    @property
    def evaluators(self) -> int:
        """The number of evaluators that have built the environment."""

    @property
    def shortfall(self) -> str | None:
        """Says how many actors are missing while there are fewer than `minimalPeers`. No task starts meanwhile."""

    @property
    def activity(self) -> str:
        """Says what is holding an actor up, such as resimulating a long episode. It is empty at other times."""

    def prefer(self, fingerprint: Mapping[str, str]) -> None:
        """From now on, gives no tasks to workers whose arithmetic differs from this, while enough others match."""

    def publish(self, weights: "PolicyWeights", consumed_from: Iterable[str] = ()) -> None:
        """Sets the policy version that collects from now on.

        `consumed_from` names the actors whose rollouts have just been learned from or dropped. With
        `modelDistribution: consumed`, only they get the new version.
        """

    def rebalance(self) -> None:
        """Moves idle shards away from actors that have more than their share."""

    def available_shards(self, idle: Iterable[int]) -> list[int]:
        """Returns those of the `idle` shards whose actors have room for a task, the least busy actor's first."""

    def submit(self, tasks: Iterable["Task"]) -> None:
        """Hands out tasks. The pool tries each again, on another worker if it can, until it succeeds."""

    def poll(self, timeout: float) -> list[tuple["Task", "TaskResult"]]:
        """Returns the results that have arrived, and waits up to `timeout` seconds if none has.

        A task succeeds exactly once. Before that, each failed attempt gives a result with an `error`. A spot check
        has only one attempt.
        """

    def serve_inference(self) -> None:
        """With remote inference, answers the actors that are waiting for the policy's outputs."""
