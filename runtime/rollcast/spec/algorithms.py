"""`spec.training.algorithm`: the settings of each algorithm."""

from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag

from rollcast.spec.base import INT32_MAX, Count, Fraction, ImportPath, Model

# Far above any useful value, and far below what float32 holds.
LARGEST = 10**9
NonNegative = Annotated[float, Field(ge=0, le=LARGEST)]
Positive = Annotated[float, Field(gt=0, le=LARGEST)]
Steps = Annotated[int, Field(ge=0, le=INT32_MAX)]
BatchSize = Annotated[int, Field(ge=1, le=2**20)]


class Ramp(Model):
    """A value that moves in a straight line over the job's steps."""

    start: NonNegative
    """The value at the first step."""
    end: NonNegative
    """The value at the last step."""


# The tags are not field names, so `problems` leaves them out of a mistake's path.
Schedule = Annotated[
    Annotated[NonNegative, Tag("<number>")] | Annotated[Ramp, Tag("<ramp>")],
    Discriminator(lambda value: "<ramp>" if isinstance(value, dict | Ramp) else "<number>"),
]


def value_at(schedule: float | Ramp, progress: float) -> float:
    """The schedule's value when `progress`, from 0 to 1, of the job is done."""
    if isinstance(schedule, Ramp):
        return schedule.start + (schedule.end - schedule.start) * progress
    return schedule


class PPO(Model):
    """Proximal policy optimization with a clipped objective."""

    learning_rate: Schedule = 3e-4
    """Adam's step size: a number, or {start, end}."""
    clip_range: Schedule = 0.2
    """How far the probability ratio may move from 1: a number, or {start, end}."""
    epochs: Count = 10
    """Passes over each round's data."""
    minibatch_size: Count = 64
    """Transitions in each gradient step. The last minibatch of a pass may be smaller."""
    gamma: Fraction = 0.99
    """The discount."""
    gae_lambda: Fraction = 0.95
    """The lambda of generalized advantage estimation."""
    entropy_coefficient: Schedule = 0.0
    """The weight of the entropy bonus: a number, or {start, end}."""
    value_coefficient: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Positive = 0.5
    """Gradients are scaled down to at most this norm."""
    initial_log_std: Annotated[float, Field(ge=-20, le=5)] = 0.0
    """The first log standard deviation of Box actions."""


class IMPALA(Model):
    """An actor-critic whose V-trace targets correct for data from older policy versions."""

    learning_rate: Schedule = 1e-3
    """Adam's step size: a number, or {start, end}."""
    gamma: Fraction = 0.99
    """The discount."""
    batch_shards: Annotated[int, Field(ge=1, le=65536)] = 1
    """Rollouts, each one shard's round, in each gradient step."""
    rho_clip: Positive = 1.0
    """The cap on the importance ratio of a step's own error."""
    c_clip: Positive = 1.0
    """The cap on the importance ratio that carries later errors back."""
    entropy_coefficient: Schedule = 0.01
    """The weight of the entropy bonus: a number, or {start, end}."""
    value_coefficient: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Positive = 40.0
    """Gradients are scaled down to at most this norm."""
    initial_log_std: Annotated[float, Field(ge=-20, le=5)] = 0.0
    """The first log standard deviation of Box actions."""


class Exploration(Model):
    """Epsilon, the share of random actions. It is constant within a rollout."""

    start: Fraction = 1.0
    """Its value at the first step."""
    end: Fraction = 0.05
    """Its value once `fraction` of the steps are done."""
    fraction: Fraction = 0.1
    """The share of the job's steps over which it falls."""
    per_shard: bool = False
    """Ape-X: instead of that schedule, shard i of n always has 0.4^(1 + 7i/(n-1)), or 0.4 if n is 1."""


class DQN(Model):
    """Deep Q-learning, for Discrete actions."""

    learning_rate: Schedule = 1e-3
    """Adam's step size: a number, or {start, end}."""
    batch_size: BatchSize = 64
    """Transitions in each gradient step."""
    buffer_size: Count = 100_000
    """Transitions that the replay buffer holds, for each policy."""
    learning_starts: Steps = 1000
    """Environment steps before the first gradient step."""
    gamma: Fraction = 0.99
    """The discount."""
    updates_per_step: Annotated[float, Field(gt=0, le=1024)] = 0.25
    """Gradient steps for each environment step."""
    target_update_steps: Count = 500
    """The target network is copied before the first update past each multiple of this many environment steps."""
    exploration: Exploration = Exploration()
    """Epsilon."""
    double: bool = True
    """The online network picks the next action, and the target network values it."""
    dueling: bool = False
    """One network for the state's value, and another for each action's advantage."""
    n_step: Annotated[int, Field(ge=1, le=1000)] = 3
    """Rewards that a target sums before it bootstraps."""
    prioritized: bool = False
    """Draw transitions in proportion to their last error."""
    priority_exponent: Fraction = 0.6
    """Alpha: a transition is drawn in proportion to its error to this power."""
    importance_exponent: Schedule = 0.4
    """Beta: how far the loss corrects for those odds, from 0 to 1. A number, or {start, end}."""
    max_grad_norm: Positive = 10.0
    """Gradients are scaled down to at most this norm."""


class SAC(Model):
    """Soft actor-critic with a learned entropy weight, for Box actions with finite bounds."""

    learning_rate: Schedule = 3e-4
    """Adam's step size: a number, or {start, end}."""
    batch_size: BatchSize = 256
    """Transitions in each gradient step."""
    buffer_size: Count = 1_000_000
    """Transitions that the replay buffer holds, for each policy."""
    learning_starts: Steps = 1000
    """Environment steps before the first gradient step. Rollouts that start before then act at random."""
    gamma: Fraction = 0.99
    """The discount."""
    updates_per_step: Annotated[float, Field(gt=0, le=1024)] = 1.0
    """Gradient steps for each environment step."""
    tau: Annotated[float, Field(gt=0, le=1)] = 0.005
    """How far the target critics move toward the critics at each gradient step."""


class Custom(Model):
    """Your own algorithm."""

    name: ImportPath
    """module:Class, a subclass of `rollcast.CustomAlgorithm`."""
    config: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the class."""
    gamma: Fraction = 0.99
    """The discount that `Batch.advantages` and `normalize.rewards` use."""
    initial_log_std: Annotated[float, Field(ge=-20, le=5)] = 0.0
    """The first log standard deviation of Box actions."""


class Algorithm(Model):
    """Exactly one algorithm, with its settings."""

    ppo: PPO | None = None
    """Proximal policy optimization. `ppo: {}` takes every default."""
    impala: IMPALA | None = None
    """IMPALA, with V-trace."""
    dqn: DQN | None = None
    """Deep Q-learning, and Ape-X."""
    sac: SAC | None = None
    """Soft actor-critic."""
    custom: Custom | None = None
    """Your own."""

    @property
    def name(self) -> str:
        return next(name for name, settings in self if settings is not None)

    @property
    def settings(self) -> PPO | IMPALA | DQN | SAC | Custom:
        settings: PPO | IMPALA | DQN | SAC | Custom = getattr(self, self.name)
        return settings


ALGORITHMS = tuple(Algorithm.model_fields)
