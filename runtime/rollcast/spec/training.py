"""`spec.training`: what the built-in learner and actors do."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rollcast.spec.algorithms import LARGEST, Algorithm
from rollcast.spec.base import Count, Model, Seconds, Text

MAX_ROUND_STEPS = 2**26
NAIVE_COMMANDER = "naive"

_Reward = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]


class Env(Model):
    """The environment. Give exactly one of `id` and `factory`."""

    id: Annotated[Text, Field(min_length=1)] | None = None
    """A Gymnasium id, such as CartPole-v1, or module:Id to import the module that registers it."""
    factory: Annotated[str, Field(pattern=r"^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$", max_length=1024)] | None = None
    """module:callable, which returns one Gymnasium or PettingZoo environment."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for gymnasium.make or the factory."""
    fresh_each_episode: bool = False
    """Build a new environment for every episode. Exact recovery needs this if state survives a seeded reset."""
    max_replay_steps: Count = 100_000
    """The longest unfinished episode whose actions are kept, so that another actor can replay it."""


class Network(Model):
    """The policy and the critic: two separate multilayer perceptrons."""

    hidden: Annotated[list[Annotated[int, Field(ge=1, le=16384)]], Field(max_length=32)] = [64, 64]
    """The width of each hidden layer."""
    activation: Literal["tanh", "relu"] = "tanh"
    """The function between layers."""


class Normalize(Model):
    """Running normalization. It is part of the policy, so do not add wrappers for it."""

    observations: bool = False
    """Centre and scale observations, and clip them to 10 standard deviations."""
    rewards: bool = False
    """Scale rewards by the spread of the discounted return. Reported returns stay the environment's own."""


class RewardClip(Model):
    """What training sees of each reward. Reported returns stay the environment's own. Give `sign`, or bounds."""

    sign: bool = False
    """Each reward becomes -1, 0 or 1."""
    min: _Reward | None = None
    """The lowest reward."""
    max: _Reward | None = None
    """The highest reward."""


class AgentPolicy(Model):
    """One policy, and the agents that act with it."""

    name: Annotated[str, Field(min_length=1, max_length=253)]
    """The policy's name."""
    agents: Annotated[list[Annotated[str, Field(max_length=253)]], Field(min_length=1, max_length=1024)]
    """Their names, in which * and ? are wildcards. They must have the same spaces."""


class Agents(Model):
    """Which agents of a PettingZoo environment share a policy."""

    policies: Annotated[list[AgentPolicy], Field(max_length=1024)] = []
    """An agent acts with the first of these that names it."""
    share: bool = True
    """Of the other agents, those with the same spaces share a policy. If false, each has its own."""


class Commander(Model):
    """The plug-in that decides what is collected and when the learner learns."""

    name: Annotated[str, Field(pattern=r"^[\w.-]+(:[\w.]+)?$", max_length=1024)] = NAIVE_COMMANDER
    """module:Class, or a name given to `register_commander`."""
    imports: Annotated[list[Annotated[str, Field(pattern=r"^\w[\w.]*$", max_length=1024)]], Field(max_length=32)] = []
    """Modules that the learner imports first, so that they can register the name."""
    config: dict[str, Any] = Field(default_factory=dict)
    """Settings, over those of the class's `default_config`."""


class Evaluation(Model):
    """Deterministic episodes, played by evaluators or else by actors, while training goes on."""

    every_steps: Annotated[int, Field(ge=1, le=2**53)] | None = None
    """Evaluate the first policy version at or after each multiple of this many steps, and the final one."""
    every_seconds: Seconds | None = None
    """In async mode: evaluate the first version after each such interval, and the final one."""
    episodes: Annotated[int, Field(ge=1, le=100_000)] = 10
    """Episodes in each evaluation."""
    max_episode_steps: Count = 100_000
    """An evaluation episode is cut off after this many steps."""
    stop_at_return: float | None = None
    """End the job with the first version whose mean return is at least this."""


class Checkpoint(Model):
    """When the learner saves. It also saves when told to stop, and at the end."""

    every_seconds: Seconds = 60
    """The time between checkpoints."""
    keep: Count = 3
    """How many of the newest checkpoints stay."""


class Training(Model):
    """What to learn, and how."""

    env: Env
    """The environment."""
    steps: Annotated[int, Field(ge=1, le=2**53)]
    """Environment steps, rounded up to whole rounds."""
    seed: Annotated[int, Field(ge=0, le=2**53)] = 0
    """Every random stream of the job derives from this."""
    shards: Annotated[int, Field(ge=1, le=65536)] = 4
    """Groups of environments that are handed to actors. More actors than shards would idle."""
    envs_per_shard: Annotated[int, Field(ge=1, le=4096)] = 4
    """Environments in each shard, which act as one batch."""
    rollout_steps: Count = 128
    """Steps that each environment takes in a round."""
    mode: Literal["sync", "async"] = "sync"
    """In sync mode, each round collects from every shard with one policy version. Async is not reproducible."""
    policy_lag: Annotated[int, Field(ge=0, le=1)] = 0
    """In sync mode: 1 collects the next round while this one is learned from."""
    max_policy_lag: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """In async mode: a rollout from more updates ago is dropped. Left out, the updates of eight rounds."""
    max_queue_bytes: Annotated[int, Field(ge=1, le=2**53)] = 2**28
    """In async mode: actors pause rather than let the rollouts that wait for the learner pass this size."""
    model_distribution: Literal["all", "consumed"] = "all"
    """In async mode: a new version goes to every actor, or only to those whose data the learner has consumed."""
    inference: Literal["local", "remote"] = "local"
    """With `remote`, actors send observations to the learner, and get no model."""
    wait_for_all_actors: bool = False
    """Start once every actor has built its environment, and not as soon as `minimalPeers` have."""
    algorithm: Algorithm
    """The algorithm."""
    network: Network = Network()
    """The shape of the networks."""
    normalize: Normalize = Normalize()
    """Normalization of observations and rewards."""
    reward_clip: RewardClip | None = None
    """Reward clipping, before any normalization."""
    agents: Agents = Agents()
    """The policies of a multi-agent environment."""
    commander: Commander = Commander()
    """The commander."""
    evaluation: Evaluation | None = None
    """Evaluation during training. Leave it out for none."""
    checkpoint: Checkpoint = Checkpoint()
    """Checkpoints."""
    task_timeout_seconds: Seconds = 600
    """An actor that takes longer over one shard's round, or one step of a replay or evaluation, is restarted."""
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    """The size of each component's arithmetic thread pools. It affects the last bits of the weights."""

    @property
    def shard_steps(self) -> int:
        return self.envs_per_shard * self.rollout_steps

    @property
    def round_steps(self) -> int:
        return self.shards * self.shard_steps

    @property
    def rounds(self) -> int:
        return -(-self.steps // self.round_steps)

    @property
    def total_steps(self) -> int:
        return self.rounds * self.round_steps
