"""`spec.training`: what the built-in learner and actors do."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rollcast.spec.agents import Agents
from rollcast.spec.algorithms import AlgorithmRegistry
from rollcast.spec.base import LARGEST, Count, Model, Seconds, StepCount, Text, added_later
from rollcast.spec.env import Env, EvaluationEnv
from rollcast.spec.network import Network

MAX_ROUND_STEPS = 2**26
MAX_CHANGES = 1000
NAIVE_COMMANDER = "naive"

_Reward = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
MetricName = Annotated[Text, Field(min_length=1, max_length=128)]


class Normalize(Model):
    """Running normalization. It is part of the policy, so do not add wrappers for it."""

    observations: bool = False
    """Standardizes observations by their running mean and standard deviation, and clips them at 10."""
    rewards: bool = False
    """Divides rewards by the running standard deviation of the discounted return. Reported returns are not scaled."""
    reward_limit: Annotated[float, Field(gt=0, le=LARGEST)] = added_later(10)
    """A scaled reward is clipped to this size. The run warns the first time that happens."""


class RewardClip(Model):
    """How rewards are clipped for training. Give `sign`, or bounds. Reported returns are not clipped."""

    sign: bool = False
    """Replaces each reward by its sign: -1, 0 or 1."""
    min: _Reward | None = None
    """Lower rewards are raised to this value."""
    max: _Reward | None = None
    """Higher rewards are lowered to this value."""


class Commander(Model):
    """The plug-in that decides what is collected and when the learner learns."""

    name: Annotated[str, Field(pattern=r"^[\w.-]+(:[\w.]+)?$", max_length=1024)] = NAIVE_COMMANDER
    """The commander, as module:Class or as a name that was given to `register_commander`."""
    imports: Annotated[list[Annotated[str, Field(pattern=r"^\w[\w.]*$", max_length=1024)]], Field(max_length=32)] = []
    """Modules that the learner imports first, so that they can register the name."""
    config: dict[str, Any] = Field(default_factory=dict)
    """The commander's settings. They override those of its `default_config`."""


class Evaluation(Model):
    """Episodes that score the policy, played by evaluators or else by actors, while training goes on."""

    every_steps: StepCount | None = None
    """Evaluates the first policy version at or after each multiple of this many steps, and the final version."""
    every_seconds: Seconds | None = None
    """In async mode, evaluates the first policy version after each such interval, and the final version."""
    episodes: Annotated[int, Field(ge=1, le=100_000)] = 10
    """The number of episodes in each evaluation."""
    max_episode_steps: Count = 100_000
    """An evaluation episode is cut off after this many steps."""
    stop_at_return: float | None = None
    """Ends the job with the first policy version whose mean evaluation return is at least this."""
    env: EvaluationEnv | None = None
    """Plays the episodes in another environment, or with other `kwargs`."""
    sample: bool = added_later(False)
    """If true, actions are sampled from the policy, with the job's seed. Otherwise they are deterministic."""
    opponents: Annotated[list[Annotated[Text, Field(min_length=1)]], Field(min_length=1, max_length=16)] | None = None
    """In a game, the policy plays `episodes` episodes against each of these, in each seat in turn, and only its own
    return counts. Each is `random`, `past` for earlier versions, module:Class, or the path or URL of a policy."""


class CheckpointSettings(Model):
    """How often the learner saves a checkpoint. It also saves when it is told to stop, and at the end."""

    every_seconds: Seconds = 60
    """The time between checkpoints."""
    keep: Count = 3
    """The number of checkpoints to keep. Older ones are deleted, apart from those of `everySteps`."""
    every_steps: StepCount | None = None
    """Also saves the first policy version at or after each multiple of this many steps, and never deletes those."""


class Fork(Model):
    """The checkpoint of another run from which this one starts."""

    source: Annotated[Text, Field(min_length=1, alias="from")]
    """The other run's folder, as a path or an s3:// URL. With `storage.claimName`, a relative path is a folder on that
    claim."""
    steps: StepCount
    """The step of the checkpoint. It is rounded up to a whole round."""


class Change(Model):
    """New values of some settings, from one step on."""

    at_steps: StepCount
    """The values hold for the rollouts and updates that start at or after this step."""
    set: dict[str, Any]
    """The new values, by their paths below `spec.training`, such as algorithm.ppo.learningRate."""


class Training(Model):
    """What the built-in learner and actors train, and how."""

    env: Env
    """The environment to train in."""
    steps: StepCount
    """The total number of environment steps. It is rounded up to whole rounds, of one rollout from every shard."""
    stop_at_steps: StepCount | None = None
    """Ends the job early, with a checkpoint that is never deleted. Schedules still run over `steps`, so a later run
    without this field goes on as if there had been no stop."""
    seed: Annotated[int, Field(ge=0, le=2**53)] = 0
    """The seed from which all of the job's random numbers derive."""
    shards: Annotated[int, Field(ge=1, le=65536)] = 4
    """The number of shards. A shard is a group of environments that one actor steps at a time, so actors beyond
    this number are idle."""
    envs_per_shard: Annotated[int, Field(ge=1, le=4096)] = 4
    """The number of environments in each shard. The policy chooses their actions as one batch."""
    rollout_steps: Count = 128
    """The number of steps that each environment takes in one rollout."""
    mode: Literal["sync", "async"] = "sync"
    """In sync mode, each round collects a rollout from every shard with one policy version. In async mode, actors
    collect while the learner updates, and the result is not reproducible."""
    policy_lag: Annotated[int, Field(ge=0, le=1)] = 0
    """In sync mode, 1 makes the actors collect the next round while the learner learns from the current one."""
    max_policy_lag: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """In async mode, a rollout is dropped if its policy is more than this many updates old. By default it is the
    number of updates in eight rounds."""
    max_queue_bytes: Annotated[int, Field(ge=1, le=2**53)] = 2**28
    """In async mode, actors pause so that the rollouts that wait for the learner stay within this size."""
    model_distribution: Literal["all", "consumed"] = "all"
    """In async mode, new weights go to `all` actors, or only to those whose rollouts the learner has `consumed`."""
    inference: Literal["local", "remote"] = "local"
    """Where the policy runs. With `remote`, actors send their observations to the learner and get no weights."""
    wait_for_all_actors: bool = False
    """If true, training starts once every actor has built its environment, and not as soon as `minimalPeers` have."""
    algorithm: AlgorithmRegistry
    """The algorithm and its hyperparameters. Give exactly one."""
    network: Network = Network()
    """The architecture of the policy and the critic."""
    initial_policy: Annotated[Text, Field(min_length=1)] | None = None
    """A policy whose weights and normalizer the job starts from: a run folder, a policy file or a checkpoint, as a path
    or an s3:// URL."""
    fork: Fork | None = None
    """Starts from a whole checkpoint of another run, with its optimizer, replay buffer and open episodes. `steps`
    includes the steps of that run."""
    changes: Annotated[list[Change], Field(max_length=MAX_CHANGES)] | None = None
    """Changes hyperparameters at fixed steps, in increasing order. The run stays reproducible."""
    normalize: Normalize = Normalize()
    """Running normalization of observations and rewards. It is saved with the policy."""
    reward_clip: RewardClip | None = None
    """How rewards are clipped for training. Clipping comes before any normalization."""
    agents: Agents = Agents()
    """Which agents of a multi-agent environment share a policy, and how those learn."""
    commander: Commander = Commander()
    """The commander, a plug-in that decides what is collected and when the learner learns."""
    evaluation: Evaluation | None = None
    """How often the policy is evaluated during training. Without this field, it is not evaluated."""
    checkpoint: CheckpointSettings = CheckpointSettings()
    """How often the learner saves a checkpoint, and how many it keeps."""
    status_metric: MetricName | None = None
    """A field of metrics.jsonl, such as info/success, whose latest value the status shows as `progress.metric`."""
    task_timeout_seconds: Seconds = 600
    """An actor is restarted if it takes longer than this over one rollout, or over one step of an evaluation or of
    resimulating an episode."""
    spot_checks: bool = added_later(True)
    """Now and then repeats a finished rollout, to test that the run is reproducible, for at most 2% of the work. Turn
    it off for a simulator whose steps have side effects."""
    env_state: Literal["auto", "always", "never"] = added_later("auto")
    """Whether an environment's `get_state` and `set_state` take the place of resimulation. `auto` uses them if they
    pass a trial, which it leaves out if `spotChecks` is false. `always` requires them, and trusts them."""
    device: Annotated[str, Field(pattern=r"^(cpu|auto|cuda(:[0-9]{1,3})?)$", max_length=8)] = "cpu"
    """The device for updates and remote inference: cpu, cuda, cuda:N, or auto, which takes a GPU if there is one."""
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    """The number of threads for the learner's arithmetic, and for torch in an actor. It affects the last bits of the
    weights only in a job that learns with torch."""
    arithmetic: Literal["auto", "portable", "native"] = added_later("auto")
    """Which libraries are pinned to the same kernels on every x86-64 CPU. `auto` pins NumPy, which is enough for a job
    that learns on the compiled core. `portable` also pins torch, which slows it down. `native` pins nothing."""

    @property
    def effective_reward_clip(self) -> RewardClip | None:
        """The clipping that training applies: `rewardClip`, or else the sign for an Atari environment."""
        return self.reward_clip or (RewardClip(sign=True) if self.env.atari else None)

    @property
    def evaluation_env(self) -> Env:
        """The environment in which evaluations are played."""
        return self.evaluation.env.applied_to(self.env) if self.evaluation and self.evaluation.env else self.env

    @property
    def replay_limit(self) -> int:
        """The most steps of one environment that are kept for resimulation. A vector environment shares the limit."""
        return self.env.max_replay_steps // (self.envs_per_shard if self.env.batched else 1)

    @property
    def shard_steps(self) -> int:
        """The number of environment steps in one rollout of one shard."""
        return self.envs_per_shard * self.rollout_steps

    @property
    def torch_reason(self) -> str | None:
        """Why the job cannot learn on the compiled core, as far as that shows without its environment."""
        if not self.algorithm.settings.core_implementation:
            return "its algorithm is written in torch"
        if self.algorithm.settings.user_class:
            return "it has a subclass of your own"
        if self.network.custom or self.network.lstm:
            return "it has a network of your own" if self.network.custom else "it has an LSTM"
        return "it learns on a GPU" if self.device.startswith("cuda") else None

    @property
    def round_steps(self) -> int:
        """The number of environment steps in one round, which is one rollout from every shard."""
        return self.shards * self.shard_steps

    @property
    def rounds(self) -> int:
        """The number of rounds that it takes to reach `steps`."""
        return -(-self.steps // self.round_steps)

    @property
    def total_steps(self) -> int:
        """The number of environment steps that the job takes: `steps`, rounded up to whole rounds."""
        return self.rounds * self.round_steps

    @property
    def last_step(self) -> int:
        """The step at which the job ends: `total_steps`, or `stopAtSteps` rounded up to whole rounds."""
        return -(-min(self.stop_at_steps or self.steps, self.steps) // self.round_steps) * self.round_steps
