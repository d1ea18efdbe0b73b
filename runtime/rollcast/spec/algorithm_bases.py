"""The settings that several algorithms share, and all that the rest of Rollcast needs to know about an algorithm."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from rollcast.spec.base import INT32_MAX, Count, Fraction, ImportPath, Model, NonNegative, added_later
from rollcast.spec.schedules import Schedule, is_moving

Steps = Annotated[int, Field(ge=0, le=INT32_MAX)]
BatchSize = Annotated[int, Field(ge=1, le=2**20)]
UpdatesPerStep = Annotated[float, Field(gt=0, le=1024)]
NStep = Annotated[int, Field(ge=1, le=1000)]


class Exploration(Model):
    """The schedule of epsilon, the share of random actions. Epsilon is constant within a rollout."""

    start: Fraction = 1.0
    """Epsilon at the first step."""
    end: Fraction = 0.05
    """Epsilon once `fraction` of the steps are done."""
    fraction: Fraction = 0.1
    """The share of the job's steps over which epsilon falls."""
    per_shard: bool = False
    """Ape-X: instead of that schedule, shard i of n always has 0.4^(1 + 7i/(n-1)), or 0.4 if n is 1."""

    def epsilon(self, steps: int, total_steps: int, shard: int, shards: int) -> float:
        """The probability of a random action in a rollout of `shard` that starts after `steps` of the job."""
        if self.per_shard:  # Horgan et al., 2018.
            return float(0.4 ** (1 + 7 * shard / max(shards - 1, 1)))
        span = self.fraction * total_steps
        return self.end if steps >= span else self.start + (self.end - self.start) * steps / span

    def unused_fields(self) -> dict[str, str]:
        names = ("start", "end", "fraction") if self.per_shard else ()
        return {f"exploration.{name}": "perShard is true" for name in names}


class Hindsight(Model):
    """Hindsight replay, for an environment whose observation has `achieved_goal` and `desired_goal`."""

    goals: Annotated[int, Field(ge=1, le=1000)] = 4
    """For each transition that is replayed with its own goal, this many are replayed with a goal that was reached."""
    strategy: Literal["future", "final"] = "future"
    """Whether that goal comes from a random later step of the episode, or from its last step."""


class Replay(Model):
    """A replay buffer, and the pace at which it is sampled."""

    batch_size: BatchSize = 256
    """The number of transitions in each gradient step."""
    buffer_size: Count = 1_000_000
    """The number of transitions that the replay buffer holds, for each policy."""
    learning_starts: Steps = 1000
    """The environment steps before the first gradient step. Rollouts that start before then act at random."""
    updates_per_step: UpdatesPerStep = 1.0
    """The number of gradient steps for each environment step."""
    n_step: NStep = added_later(1)
    """The number of rewards that a target sums before it bootstraps."""
    hindsight: Hindsight | None = None
    """Hindsight replay. `hindsight: {}` takes every default."""


class AlgorithmSettings(Model):
    """An algorithm's hyperparameters, and all that the rest of Rollcast needs to know about it.

    The facts are here, and not on the algorithm's own class, so that validation and the operator can read them
    without importing torch.
    """

    implementation: ClassVar[str]
    """The class that learns in torch, as module:Class."""
    core_implementation: ClassVar[str | None] = None
    """The class that learns on the compiled core, if there is one. It is used for MLPs on the CPU."""
    action_head: ClassVar[str] = "stochastic"
    """How actors turn the network's outputs into actions: a key of `rollcast.policies.heads.HEADS`."""
    supports_async: ClassVar[bool] = True
    """Whether it can learn from rollouts that much older policy versions collected."""
    supports_lstm: ClassVar[bool] = False
    """Whether it can train a recurrent policy."""
    single_learner_reason: ClassVar[str | None] = None
    """Why several learners cannot share its gradient steps, or None if they can."""
    fixed_on_resume: ClassVar[tuple[str, ...]] = ()
    """The fields that a checkpoint's arrays depend on, as a job file spells them."""
    overridden_by_checkpoint: ClassVar[tuple[str, ...]] = ()
    """The fields whose new values a checkpoint's state may override, so that a fork cannot count on changing them."""
    needs_indices: ClassVar[bool] = False
    """Whether its trajectories must say in which episode, and at which of its steps, each action was taken."""

    gamma: Fraction = 0.99
    """The discount factor."""

    @property
    def user_class(self) -> str | None:
        """The user's own class that the algorithm runs, as module:Class, if there is one."""
        return None

    @property
    def replay_settings(self) -> Replay | None:
        """The settings of its replay buffer, if it has one."""
        return None

    @property
    def hindsight_settings(self) -> Hindsight | None:
        return self.replay_settings.hindsight if self.replay_settings else None

    @property
    def exploration_settings(self) -> Exploration | None:
        """The schedule of its epsilon, if it has one. Epsilon is then one of the run's metrics."""
        return None

    @property
    def initial_action_log_std(self) -> float | None:
        """The initial log standard deviation of a `stochastic` head's continuous actions. None for any other head."""
        return None

    @property
    def rollouts_per_update(self) -> int:
        """How many rollouts an update waits for in async mode."""
        return 1

    def epsilon(self, *, steps: int, total_steps: int, shard: int, shards: int) -> float:
        """The probability of a random action in a rollout of `shard` that starts after `steps` of the job."""
        if self.exploration_settings:
            return self.exploration_settings.epsilon(steps, total_steps, shard, shards)
        return float(steps < self.replay_settings.learning_starts) if self.replay_settings else 0.0

    def action_noise(self, progress: float) -> float:
        """The standard deviation of the noise that the `deterministic` head adds to its actions."""
        return 0.0

    def max_busy_learners(self, shards: int) -> tuple[int, str]:
        """Among how many learners a gradient step can be divided, and the field that sets that number."""
        return (self.replay_settings.batch_size, "batchSize") if self.replay_settings else (shards, "shards")

    def rows_per_gradient_step(self, shard_steps: int, shards: int, total_steps: int) -> tuple[int, str]:
        """The fewest transitions that a gradient step has in memory at once, and the field that sets that number."""
        replay = self.replay_settings
        return (replay.batch_size, "batchSize") if replay and replay.learning_starts < total_steps else (0, "")

    def unused_fields(self) -> dict[str, str]:
        """The fields that other fields leave without an effect, as a job file spells them, each with the reason."""
        return self.exploration_settings.unused_fields() if self.exploration_settings else {}

    def dependence_on_total_steps(self) -> str | None:
        """Why the early updates of a longer job would differ from this job's, or None if they would not."""
        if self.user_class:
            return "the algorithm may have followed `progress`"
        exploration = self.exploration_settings
        falling = exploration and exploration.start != exploration.end and not exploration.per_shard
        return "schedules stretch" if falling or any(is_moving(value) for _, value in self) else None


class BuiltInSettings(AlgorithmSettings):
    """The settings that every built-in algorithm has."""

    fixed_on_resume: ClassVar[tuple[str, ...]] = ("name",)
    overridden_by_checkpoint: ClassVar[tuple[str, ...]] = ("config",)

    name: ImportPath | None = None
    """Your own subclass of the algorithm's class in `rollcast.algorithms`, as module:Class."""
    config: dict[str, Any] | None = None
    """Keyword arguments for that subclass."""
    adam_epsilon: Annotated[float, Field(ge=1e-12, le=1)] = added_later(1e-5)
    """What Adam adds to the root of a gradient's mean square before it divides by it."""
    weight_decay: NonNegative = added_later(0)
    """Each gradient step shrinks the weights by the learning rate times this, as in AdamW."""

    @property
    def user_class(self) -> str | None:
        return self.name

    def unused_fields(self) -> dict[str, str]:
        return super().unused_fields() | ({} if self.name else {"config": "name is not set"})


class OnPolicySettings(BuiltInSettings):
    """The settings that all built-in algorithms with an `ActorCritic` network have."""

    overridden_by_checkpoint: ClassVar[tuple[str, ...]] = ("config", "initialLogStd", "orthogonalInit")

    initial_log_std: Annotated[float, Field(ge=-20, le=5)] = 0.0
    """The initial log standard deviation of Box actions."""
    orthogonal_init: bool = added_later(True)
    """Whether the MLPs start with orthogonal weights. Otherwise they start small and uniform, as torch's do."""

    @property
    def initial_action_log_std(self) -> float | None:
        return self.initial_log_std


class OffPolicySettings(Replay, BuiltInSettings):
    """The settings that all built-in algorithms with a replay buffer have. A subclass may change their defaults."""

    fixed_on_resume: ClassVar[tuple[str, ...]] = ("name", "bufferSize", "hindsight")

    learning_rate: Schedule = 3e-4
    """Adam's step size: a number or a schedule."""

    @property
    def replay_settings(self) -> Replay | None:
        return self


class TwinCriticSettings(OffPolicySettings):
    """The settings of the algorithms that train an actor against two critics with target networks."""

    tau: Annotated[float, Field(gt=0, le=1)] = 0.005
    """How far the target networks move toward the online ones each time that they are updated."""
    critic_learning_rate: Schedule | None = None
    """The step size of the critics, and of any layers that they share. By default it is `learningRate`."""
