"""`spec.training.algorithm`: the settings class of each algorithm, and the registry of algorithms.

To add an algorithm, write its file in `rollcast/algorithms/`, give it a settings class here, and add one line to
`AlgorithmRegistry` at the end of this file. docs/tour.md goes through an example.
"""

from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_snake

from rollcast.spec.algorithm_bases import (
    AlgorithmSettings,
    BatchSize,
    Exploration,
    NStep,
    OffPolicySettings,
    OnPolicySettings,
    Replay,
    Steps,
    TwinCriticSettings,
    UpdatesPerStep,
)
from rollcast.spec.base import LARGEST, Count, Fraction, ImportPath, Model, NonNegative, Positive, added_later
from rollcast.spec.schedules import Schedule, value_at


class PPOSettings(OnPolicySettings):
    """Proximal policy optimization with a clipped objective."""

    implementation = "rollcast.algorithms.autograd.ppo:PPO"
    core_implementation = "rollcast.algorithms.ppo:CorePPO"
    supports_async = False
    supports_lstm = True

    learning_rate: Schedule = 3e-4
    """Adam's step size: a number or a schedule."""
    clip_range: Schedule = 0.2
    """How far the probability ratio may move from 1: a number or a schedule."""
    epochs: Count = 10
    """The number of passes over each round's data."""
    minibatch_size: Count = 64
    """The number of transitions in each gradient step. The last minibatch of a pass may be smaller."""
    gae_lambda: Fraction = 0.95
    """The lambda of generalized advantage estimation."""
    entropy_coefficient: Schedule = 0.0
    """The weight of the entropy bonus: a number or a schedule."""
    value_coefficient: NonNegative = 0.5
    """The weight of the value loss."""
    max_grad_norm: Positive = 0.5
    """Gradients are scaled down to at most this norm."""
    target_kl: Positive | None = None
    """An update ends early after a minibatch whose approximate KL divergence is above 1.5 times this."""
    value_clip_range: Schedule | None = None
    """How far the value loss lets a value move from what it was before the update: a number or a schedule."""
    normalize_advantages: bool = added_later(True)
    """Whether advantages are standardized within each minibatch."""

    def rows_per_gradient_step(self, shard_steps: int, shards: int, total_steps: int) -> tuple[int, str]:
        return min(self.minibatch_size, shard_steps * shards), "minibatchSize"


class IMPALASettings(OnPolicySettings):
    """An actor-critic whose V-trace targets correct for data from older policy versions."""

    implementation = "rollcast.algorithms.autograd.impala:IMPALA"
    core_implementation = "rollcast.algorithms.impala:CoreIMPALA"
    supports_lstm = True

    learning_rate: Schedule = 1e-3
    """Adam's step size: a number or a schedule."""
    batch_shards: Annotated[int, Field(ge=1, le=65536)] = 1
    """The number of rollouts in each gradient step. A rollout is one round of one shard."""
    rho_clip: Positive = 1.0
    """The cap on the importance ratio that weighs a step's own TD error."""
    c_clip: Positive = 1.0
    """The cap on the importance ratio that carries later TD errors back to earlier steps."""
    entropy_coefficient: Schedule = 0.01
    """The weight of the entropy bonus: a number or a schedule."""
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


class DQNSettings(OffPolicySettings):
    """Deep Q-learning, for Discrete actions."""

    implementation = "rollcast.algorithms.autograd.dqn:DQN"
    core_implementation = "rollcast.algorithms.dqn:CoreDQN"
    action_head = "epsilon_greedy"
    fixed_on_resume = (*OffPolicySettings.fixed_on_resume, "dueling", "prioritized")

    learning_rate: Schedule = 1e-3
    """Adam's step size: a number or a schedule."""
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
    n_step: NStep = 3
    """The number of rewards that a target sums before it bootstraps."""
    prioritized: bool = False
    """Prioritized replay: sample transitions in proportion to their last TD error."""
    priority_exponent: Fraction = 0.6
    """Alpha: a transition is sampled in proportion to its TD error to this power."""
    importance_exponent: Schedule = 0.4
    """Beta: how far the loss corrects for prioritized sampling, from 0 to 1. A number or a schedule."""
    max_grad_norm: Positive = 10.0
    """Gradients are scaled down to at most this norm."""

    @property
    def exploration_settings(self) -> Exploration | None:
        return self.exploration

    def unused_fields(self) -> dict[str, str]:
        priorities = () if self.prioritized else ("priorityExponent", "importanceExponent")
        return dict.fromkeys(priorities, "prioritized is false") | super().unused_fields()


class SACSettings(TwinCriticSettings):
    """Soft actor-critic, for Box actions with finite bounds."""

    implementation = "rollcast.algorithms.autograd.sac:SAC"
    core_implementation = "rollcast.algorithms.sac:CoreSAC"
    action_head = "squashed_gaussian"

    entropy_coefficient: Schedule | None = None
    """A fixed weight of the entropy bonus: a number or a schedule. By default the weight is learned."""
    target_entropy: Annotated[float, Field(ge=-LARGEST, le=LARGEST)] | None = None
    """The entropy at which a learned weight aims. By default it is -1 for each dimension of the action."""

    def unused_fields(self) -> dict[str, str]:
        fixed = {} if self.entropy_coefficient is None else {"targetEntropy": "entropyCoefficient is set"}
        return super().unused_fields() | fixed


class TD3Settings(TwinCriticSettings):
    """Twin delayed deep deterministic policy gradient, for Box actions with finite bounds."""

    implementation = "rollcast.algorithms.autograd.td3:TD3"
    core_implementation = "rollcast.algorithms.td3:CoreTD3"
    action_head = "deterministic"

    policy_delay: Annotated[int, Field(ge=1, le=1000)] = 2
    """The actor and the target networks are updated once in this many gradient steps."""
    exploration_noise: Schedule = 0.1
    """The standard deviation of the noise on the actors' actions, where the bounds are -1 and 1: a number or a
    schedule."""
    target_noise: NonNegative = 0.2
    """The standard deviation of the noise on the next action in a target."""
    target_noise_clip: NonNegative = 0.5
    """That noise is clipped to this size."""

    def action_noise(self, progress: float) -> float:
        return value_at(self.exploration_noise, progress)


class CustomSettings(AlgorithmSettings):
    """Your own algorithm."""

    implementation = "rollcast.algorithms.custom_adapter:make_adapter"
    single_learner_reason = "it takes its own gradient steps"
    fixed_on_resume = ("name", "head", "replay.bufferSize", "replay.hindsight")
    overridden_by_checkpoint = ("initialLogStd", "config")
    needs_indices = True

    name: ImportPath
    """module:Class, a subclass of `rollcast.CustomAlgorithm`."""
    config: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the class."""
    gamma: Fraction = 0.99
    """The discount factor that `Batch.advantages`, the replay buffer's returns and `normalize.rewards` use."""
    head: Literal["stochastic", "epsilonGreedy", "squashedGaussian", "deterministic"] = added_later("stochastic")
    """How actors turn the network's outputs into actions. It also decides which network the class is given."""
    initial_log_std: Annotated[float, Field(ge=-20, le=5)] = 0.0
    """For the `stochastic` head, the initial log standard deviation of Box actions."""
    exploration: Exploration | None = None
    """For the other heads, the schedule of epsilon. `epsilonGreedy` has DQN's by default."""
    exploration_noise: Schedule = added_later(0.1)
    """For the `deterministic` head, the standard deviation of the noise on actions whose bounds are -1 and 1."""
    replay: Replay | None = None
    """With this field, `learn` gets one batch from a replay buffer for each gradient step."""

    @property
    def action_head(self) -> str:  # type: ignore[override]
        return to_snake(self.head)

    @property
    def user_class(self) -> str | None:
        return self.name

    @property
    def replay_settings(self) -> Replay | None:
        return self.replay

    @property
    def exploration_settings(self) -> Exploration | None:
        if self.head == "stochastic":
            return None
        return self.exploration or (Exploration() if self.head == "epsilonGreedy" else None)

    @property
    def initial_action_log_std(self) -> float | None:
        return self.initial_log_std if self.head == "stochastic" else None

    def action_noise(self, progress: float) -> float:
        return value_at(self.exploration_noise, progress)

    def unused_fields(self) -> dict[str, str]:
        names = ["exploration" if self.head == "stochastic" else "initialLogStd"]
        names += ["explorationNoise"] * (self.head != "deterministic")
        return dict.fromkeys(names, f"head is {self.head}") | super().unused_fields()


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
    td3: TD3Settings | None = None
    """Twin delayed DDPG."""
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
