"""`spec.training`: what the built-in learner and actors do."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rollcast.spec.algorithms import LARGEST, AlgorithmRegistry
from rollcast.spec.base import Count, ImportPath, Model, Seconds, Text

MAX_ROUND_STEPS = 2**26
NAIVE_COMMANDER = "naive"

_Reward = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
_Width = Annotated[int, Field(ge=1, le=16384)]


class Wrapper(Model):
    """Something that takes an environment, and returns another."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z_][\w.]*(:[A-Za-z_][\w.]*)?$", max_length=1024)]
    """module:callable, or the name of one of Gymnasium's own wrappers, such as TimeLimit."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Its keyword arguments."""


class Env(Model):
    """The environment. Give exactly one of `id` and `factory`."""

    id: Annotated[Text, Field(min_length=1)] | None = None
    """A Gymnasium id, such as CartPole-v1, or module:Id to import the module that registers it."""
    factory: ImportPath | None = None
    """module:callable, which returns one Gymnasium or PettingZoo environment."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for gymnasium.make or the factory."""
    wrappers: Annotated[list[Wrapper], Field(max_length=64)] = []
    """They go around the environment in this order."""
    atari: bool = False
    """The usual Atari preprocessing: four stacked 84x84 grey frames, four frames a step, and rewards as their sign."""
    batched: bool = False
    """A shard is one vector environment: from the id's vector entry point, or the factory called with `num_envs`."""
    fresh_each_episode: bool = False
    """Build a new environment for every episode. Exact recovery needs this if state survives a seeded reset."""
    max_replay_steps: Count = 100_000
    """The longest unfinished episode whose actions are kept, so that another actor can replay it."""


class Convolution(Model):
    """One layer, without padding, followed by ReLU."""

    channels: _Width
    """Its output channels."""
    kernel: Annotated[int, Field(ge=1, le=64)] = 3
    """The side of its kernel."""
    stride: Annotated[int, Field(ge=1, le=64)] = 1
    """Its stride."""


class CustomNetwork(Model):
    """Your own torch module, from observations to features."""

    name: ImportPath
    """module:Class. It is called with the observation space and `kwargs`."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Its keyword arguments."""


class Network(Model):
    """The policy and the critic are two multilayer perceptrons. They share what comes before them, if anything does."""

    hidden: Annotated[list[_Width], Field(max_length=32)] = [64, 64]
    """The width of each hidden layer."""
    activation: Literal["tanh", "relu"] = "tanh"
    """The function between layers."""
    convolutions: Annotated[list[Convolution], Field(max_length=32)] | None = None
    """For each image. Left out: the three layers of the DQN paper from 36x36 up, and else one 3x3 of 16 channels."""
    image_features: _Width | None = None
    """The width of the layer after an image's convolutions. Left out: 512 from 36x36 up, and else 128."""
    custom: CustomNetwork | None = None
    """Your own network, which takes the whole observation, in place of the convolutions."""
    lstm: _Width | None = None
    """For PPO with one agent: the units of an LSTM, which gives the policy a memory of its episode."""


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
    algorithm: AlgorithmRegistry
    """The algorithm."""
    network: Network = Network()
    """The shape of the networks."""
    initial_policy: Annotated[Text, Field(min_length=1)] | None = None
    """Start from this policy's weights and normalizer: a run folder or a policy's file, as a path or an s3:// URL."""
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
    device: Annotated[str, Field(pattern=r"^(cpu|auto|cuda(:[0-9]{1,3})?)$", max_length=8)] = "cpu"
    """Where learners learn and answer remote inference: cpu, cuda, cuda:N, or auto, for a GPU if there is one."""
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    """The size of each component's arithmetic thread pools. It affects the last bits of the weights."""

    @property
    def effective_reward_clip(self) -> RewardClip | None:
        return self.reward_clip or (RewardClip(sign=True) if self.env.atari else None)

    @property
    def replay_limit(self) -> int:
        """In steps of one environment. A batched simulator's environments are replayed together."""
        return self.env.max_replay_steps // (self.envs_per_shard if self.env.batched else 1)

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
