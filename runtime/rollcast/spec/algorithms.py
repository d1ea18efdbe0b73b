"""`spec.training.algorithm`: the settings class of each algorithm, and the registry of algorithms.

To add an algorithm, write its file in `rollcast/algorithms/`, give it a settings class here, and add one line to
`AlgorithmRegistry` at the end of this file. docs/tour.md goes through an example.
"""

from typing import Annotated, Any, ClassVar, get_args

from pydantic import ConfigDict, Discriminator, Field, Tag

from rollcast.spec.base import INT32_MAX, Count, Fraction, ImportPath, Model

# Far above any useful value, and far below what float32 holds.
LARGEST = 10**9
NonNegative = Annotated[float, Field(ge=0, le=LARGEST)]
Positive = Annotated[float, Field(gt=0, le=LARGEST)]
Steps = Annotated[int, Field(ge=0, le=INT32_MAX)]
BatchSize = Annotated[int, Field(ge=1, le=2**20)]
UpdatesPerStep = Annotated[float, Field(gt=0, le=1024)]


class LinearSchedule(Model):
    """A value that moves in a straight line over the job's steps."""

    start: NonNegative
    """The value at the first step."""
    end: NonNegative
    """The value at the last step."""


# The tags are not field names, so `problems` leaves them out of a mistake's path.
Schedule = Annotated[
    Annotated[NonNegative, Tag("<number>")] | Annotated[LinearSchedule, Tag("<ramp>")],
    Discriminator(lambda value: "<ramp>" if isinstance(value, dict | LinearSchedule) else "<number>"),
]


def value_at(schedule: float | LinearSchedule, progress: float) -> float:
    """The schedule's value when the fraction `progress` of the job, from 0 to 1, is done."""
    if isinstance(schedule, LinearSchedule):
        return schedule.start + (schedule.end - schedule.start) * progress
    return schedule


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
    logs_epsilon: ClassVar[bool] = False
    """Whether `epsilon` is one of the run's metrics."""

    gamma: Fraction = 0.99
    """The discount factor."""

    @property
    def user_class(self) -> str | None:
        """The user's own class that the algorithm runs, as module:Class, if there is one."""
        return None

    @property
    def head_options(self) -> dict[str, float]:
        """Keyword arguments for the action head, such as the scale of its exploration noise."""
        return {}

    @property
    def rollouts_per_update(self) -> int:
        """How many rollouts an update waits for in async mode."""
        return 1

    def epsilon(self, *, steps: int, total_steps: int, shard: int, shards: int) -> float:
        """The probability of a random action in a rollout of `shard` that starts after `steps` of the job."""
        return 0.0

    def max_busy_learners(self, shards: int) -> tuple[int, str]:
        """Among how many learners a gradient step can be divided, and the field that sets that number."""
        return shards, "shards"

    def rows_per_gradient_step(self, shard_steps: int, shards: int, total_steps: int) -> tuple[int, str]:
        """The fewest transitions that a gradient step has in memory at once, and the field that sets that number."""
        return 0, ""

    def unused_fields(self) -> dict[str, str]:
        """The fields that other fields leave without an effect, as a job file spells them, each with the reason."""
        return {}

    def dependence_on_total_steps(self) -> str | None:
        """Why the early updates of a longer job would differ from this job's, or None if they would not."""
        moving = any(isinstance(value, LinearSchedule) and value.start != value.end for _, value in self)
        return "schedules stretch" if moving else None


class OnPolicySettings(AlgorithmSettings):
    """The settings that all algorithms with an `ActorCritic` network have."""

    overridden_by_checkpoint: ClassVar[tuple[str, ...]] = ("initialLogStd",)

    initial_log_std: Annotated[float, Field(ge=-20, le=5)] = 0.0
    """The initial log standard deviation of Box actions."""


class PPOSettings(OnPolicySettings):
    """Proximal policy optimization with a clipped objective."""

    implementation = "rollcast.algorithms.autograd.ppo:PPO"
    core_implementation = "rollcast.algorithms.ppo:CorePPO"
    supports_async = False
    supports_lstm = True

    learning_rate: Schedule = 3e-4
    """Adam's step size: a number, or {start, end}."""
    clip_range: Schedule = 0.2
    """How far the probability ratio may move from 1: a number, or {start, end}."""
    epochs: Count = 10
    """The number of passes over each round's data."""
    minibatch_size: Count = 64
    """The number of transitions in each gradient step. The last minibatch of a pass may be smaller."""
    gae_lambda: Fraction = 0.95
    """The lambda of generalized advantage estimation."""
    entropy_coefficient: Schedule = 0.0
    """The weight of the entropy bonus: a number, or {start, end}."""
    value_coefficient: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Positive = 0.5
    """Gradients are scaled down to at most this norm."""

    def rows_per_gradient_step(self, shard_steps: int, shards: int, total_steps: int) -> tuple[int, str]:
        return min(self.minibatch_size, shard_steps * shards), "minibatchSize"


class IMPALASettings(OnPolicySettings):
    """An actor-critic whose V-trace targets correct for data from older policy versions."""

    implementation = "rollcast.algorithms.autograd.impala:IMPALA"
    core_implementation = "rollcast.algorithms.impala:CoreIMPALA"

    learning_rate: Schedule = 1e-3
    """Adam's step size: a number, or {start, end}."""
    batch_shards: Annotated[int, Field(ge=1, le=65536)] = 1
    """The number of rollouts in each gradient step. A rollout is one round of one shard."""
    rho_clip: Positive = 1.0
    """The cap on the importance ratio that weighs a step's own TD error."""
    c_clip: Positive = 1.0
    """The cap on the importance ratio that carries later TD errors back to earlier steps."""
    entropy_coefficient: Schedule = 0.01
    """The weight of the entropy bonus: a number, or {start, end}."""
    value_coefficient: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Positive = 40.0
    """Gradients are scaled down to at most this norm."""

    @property
    def rollouts_per_update(self) -> int:
        return self.batch_shards

    def rows_per_gradient_step(self, shard_steps: int, shards: int, total_steps: int) -> tuple[int, str]:
        return shard_steps * min(self.batch_shards, shards), "batchShards, or rolloutSteps"

    def max_busy_learners(self, shards: int) -> tuple[int, str]:
        return (self.batch_shards, "batchShards") if self.batch_shards < shards else (shards, "shards")


class OffPolicySettings(AlgorithmSettings):
    """The settings that all algorithms with a replay buffer have. A subclass may change their defaults."""

    fixed_on_resume: ClassVar[tuple[str, ...]] = ("bufferSize",)

    learning_rate: Schedule = 3e-4
    """Adam's step size: a number, or {start, end}."""
    batch_size: BatchSize = 256
    """The number of transitions in each gradient step."""
    buffer_size: Count = 1_000_000
    """The number of transitions that the replay buffer holds, for each policy."""
    learning_starts: Steps = 1000
    """The environment steps before the first gradient step. Rollouts that start before then act at random."""
    updates_per_step: UpdatesPerStep = 1.0
    """The number of gradient steps for each environment step."""

    def epsilon(self, *, steps: int, total_steps: int, shard: int, shards: int) -> float:
        return float(steps < self.learning_starts)

    def max_busy_learners(self, shards: int) -> tuple[int, str]:
        return self.batch_size, "batchSize"

    def rows_per_gradient_step(self, shard_steps: int, shards: int, total_steps: int) -> tuple[int, str]:
        return self.batch_size if self.learning_starts < total_steps else 0, "batchSize"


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


class DQNSettings(OffPolicySettings):
    """Deep Q-learning, for Discrete actions."""

    implementation = "rollcast.algorithms.autograd.dqn:DQN"
    core_implementation = "rollcast.algorithms.dqn:CoreDQN"
    action_head = "epsilon_greedy"
    fixed_on_resume = ("bufferSize", "dueling", "prioritized")
    logs_epsilon = True

    learning_rate: Schedule = 1e-3
    """Adam's step size: a number, or {start, end}."""
    batch_size: BatchSize = 64
    """The number of transitions in each gradient step."""
    buffer_size: Count = 100_000
    """The number of transitions that the replay buffer holds, for each policy."""
    learning_starts: Steps = 1000
    """The environment steps before the first gradient step."""
    updates_per_step: UpdatesPerStep = 0.25
    """The number of gradient steps for each environment step."""
    target_update_steps: Count = 500
    """The target network is copied before the first update past each multiple of this many environment steps."""
    exploration: Exploration = Exploration()
    """The schedule of epsilon, the share of random actions."""
    double: bool = True
    """Double DQN: the online network picks the next action, and the target network values it."""
    dueling: bool = False
    """Dueling DQN: one network gives the state's value, and another each action's advantage."""
    n_step: Annotated[int, Field(ge=1, le=1000)] = 3
    """The number of rewards that a target sums before it bootstraps."""
    prioritized: bool = False
    """Prioritized replay: sample transitions in proportion to their last TD error."""
    priority_exponent: Fraction = 0.6
    """Alpha: a transition is sampled in proportion to its TD error to this power."""
    importance_exponent: Schedule = 0.4
    """Beta: how far the loss corrects for prioritized sampling, from 0 to 1. A number, or {start, end}."""
    max_grad_norm: Positive = 10.0
    """Gradients are scaled down to at most this norm."""

    def epsilon(self, *, steps: int, total_steps: int, shard: int, shards: int) -> float:
        schedule = self.exploration
        if schedule.per_shard:  # Horgan et al., 2018.
            return float(0.4 ** (1 + 7 * shard / max(shards - 1, 1)))
        span = schedule.fraction * total_steps
        return schedule.end if steps >= span else schedule.start + (schedule.end - schedule.start) * steps / span

    def unused_fields(self) -> dict[str, str]:
        priorities = () if self.prioritized else ("priorityExponent", "importanceExponent")
        schedule = [f"exploration.{name}" for name in ("start", "end", "fraction") if self.exploration.per_shard]
        return dict.fromkeys(priorities, "prioritized is false") | dict.fromkeys(schedule, "perShard is true")

    def dependence_on_total_steps(self) -> str | None:
        falling = self.exploration.start != self.exploration.end and not self.exploration.per_shard
        return "schedules stretch" if falling else super().dependence_on_total_steps()


class SACSettings(OffPolicySettings):
    """Soft actor-critic with a learned entropy coefficient, for Box actions with finite bounds."""

    implementation = "rollcast.algorithms.autograd.sac:SAC"
    core_implementation = "rollcast.algorithms.sac:CoreSAC"
    action_head = "squashed_gaussian"

    tau: Annotated[float, Field(gt=0, le=1)] = 0.005
    """How far the target critics move toward the critics at each gradient step."""


class CustomSettings(OnPolicySettings):
    """Your own algorithm."""

    implementation = "rollcast.algorithms.custom_adapter:CustomAdapter"
    single_learner_reason = "it takes its own gradient steps"
    fixed_on_resume = ("name",)
    overridden_by_checkpoint = ("initialLogStd", "config")

    name: ImportPath
    """module:Class, a subclass of `rollcast.CustomAlgorithm`."""
    config: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the class."""
    gamma: Fraction = 0.99
    """The discount factor that `Batch.advantages` and `normalize.rewards` use."""

    @property
    def user_class(self) -> str | None:
        return self.name

    def dependence_on_total_steps(self) -> str | None:
        return "the algorithm may have followed `progress`"


class AlgorithmRegistry(Model):
    """Exactly one algorithm, with its settings."""

    model_config = ConfigDict(alias_generator=str)  # The usual camel case would turn a2c into a2C.

    # One line for each algorithm. The field's name is the algorithm's name in a job file.
    ppo: PPOSettings | None = None
    """Proximal policy optimization. `ppo: {}` takes every default."""
    impala: IMPALASettings | None = None
    """IMPALA, with V-trace."""
    dqn: DQNSettings | None = None
    """Deep Q-learning, and Ape-X."""
    sac: SACSettings | None = None
    """Soft actor-critic."""
    custom: CustomSettings | None = None
    """Your own algorithm."""

    @property
    def name(self) -> str:
        """The name of the algorithm that the job has chosen."""
        return next(name for name, settings in self if settings is not None)

    @property
    def settings(self) -> AlgorithmSettings:
        """The settings of the algorithm that the job has chosen."""
        settings: AlgorithmSettings = getattr(self, self.name)
        return settings


ALGORITHMS: dict[str, type[AlgorithmSettings]] = {
    name: get_args(field.annotation)[0] for name, field in AlgorithmRegistry.model_fields.items()
}
"""The settings class of each algorithm, by its name in a job file."""
