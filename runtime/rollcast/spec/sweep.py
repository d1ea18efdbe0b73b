"""The whole TrainingSweep document."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rollcast.spec.base import Fraction, Model, StepCount
from rollcast.spec.job import NAME_PATTERN, JobSpec, Metadata, TrainingJob
from rollcast.spec.training import MAX_CHANGES, MetricName

# On a cluster, every trial is in the sweep's status, which must fit into etcd.
MAX_TRIALS, MAX_PARAMETERS = 2000, 16
MAX_STAGES = MAX_CHANGES
# The name of a trial's job adds `-<trial>-<launch>`, of up to 10 characters.
MAX_SWEEP_NAME_LENGTH = 30
FIXED_SWEEP_FIELDS = (
    *("parameters", "seeds", "strategy", "objective", "seed"),
    *("job.training", "job.code", "job.storage", "job.learner.replicas"),
)
"""The fields of a sweep's `spec` that its decisions, or its trials' checkpoints, depend on."""

_Count = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
_Seed = Annotated[int, Field(ge=0, le=2**53)]
_Bound = Annotated[float, Field(ge=-(2**53), le=2**53)]


class Parameter(Model):
    """The values that one setting may take. Give either `values`, or `min` and `max`."""

    values: Annotated[list[Any], Field(min_length=1, max_length=MAX_TRIALS)] | None = None
    """The values to choose from."""
    min: _Bound | None = None
    """The lowest value of a range."""
    max: _Bound | None = None
    """The highest value of a range."""
    log: bool = False
    """If true, the range is uniform in the logarithm, as suits a learning rate."""
    integer: bool = False
    """If true, the range has only whole numbers. That is implied for a job's own fields, but not inside `kwargs`."""


class Grid(Model):
    """Every combination of the parameters' values."""


class Random(Model):
    """Independent random draws."""

    trials: _Count = 10
    """The number of candidates. Each is trained once for each seed."""


class Halving(Model):
    """Successive halving: random candidates pause at fixed steps, and only the best of them go on."""

    trials: _Count = 9
    """The number of candidates. Each is trained once for each seed."""
    factor: Annotated[int, Field(ge=2, le=100)] = 3
    """At each pause, one in this many candidates goes on, to this many times the steps."""
    min_steps: StepCount | None = None
    """The step of the first pause. By default, there are as many pauses as it takes to leave about one candidate."""


class TPE(Model):
    """Optuna's tree-structured Parzen estimator. It needs the extra `tpe`."""

    trials: _Count = 20
    """The number of candidates. Each is trained once for each seed."""
    batch_size: _Count = 4
    """This many candidates are chosen together, once all earlier ones have ended."""
    startup_trials: _Count = 8
    """The first this many candidates are drawn at random."""


class PBT(Model):
    """Population-based training: at fixed steps, the worst candidates give way to changed forks of the best."""

    population: Annotated[int, Field(ge=2, le=MAX_TRIALS)] = 8
    """The number of candidates that train side by side."""
    every_steps: StepCount
    """The number of steps between two comparisons."""
    fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.25
    """The share of the population that is replaced each time, and also the share that is forked. It is at least one
    candidate."""
    resample_probability: Fraction = 0.25
    """The probability that a fork draws a parameter afresh. Otherwise it takes a step from its parent's value."""
    perturbation: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The size of that step. On a `log` range, the value is multiplied or divided by 1 plus this. On any other range,
    it moves by half of this share of the range."""

    @property
    def replaced(self) -> int:
        """The number of candidates that give way each time."""
        return max(int(self.population * self.fraction + 1e-9), 1)


class Strategy(Model):
    """Exactly one way of choosing the candidates, with its settings."""

    grid: Grid | None = None
    """Every combination of the parameters' `values`. Write it as `grid: {}`."""
    random: Random | None = None
    """Independent random draws."""
    halving: Halving | None = None
    """Successive halving."""
    tpe: TPE | None = None
    """Optuna's tree-structured Parzen estimator."""
    pbt: PBT | None = None
    """Population-based training."""

    @property
    def name(self) -> str:
        """The name of the strategy that the sweep has chosen."""
        return next(name for name, settings in self if settings is not None)


class Objective(Model):
    """What the sweep compares. A candidate's score is the mean over its seeds."""

    metric: MetricName = "evalReturn"
    """A field of metrics.jsonl, such as meanReturn or info/success. A trial's score is its last value."""
    goal: Literal["maximize", "minimize"] = "maximize"
    """Whether a higher or a lower score is better."""


class SweepSpec(Model):
    """Which job is varied, in which settings, and how the values are chosen."""

    job: JobSpec
    """The `spec` of a TrainingJob. Each trial is this job, with other values at the paths in `parameters`."""
    parameters: Annotated[dict[str, Parameter], Field(max_length=MAX_PARAMETERS)] = {}
    """The settings to vary, by their paths below `job`, such as training.algorithm.ppo.learningRate."""
    seeds: Annotated[list[_Seed], Field(min_length=1, max_length=MAX_TRIALS)] | None = None
    """Trains each candidate once with each of these as its `training.seed`. By default, the job's own seed is used."""
    strategy: Strategy = Strategy(grid=Grid())
    """How the candidates are chosen. The default is `grid`."""
    objective: Objective = Objective()
    """What is compared. The default is the highest evaluation return."""
    seed: _Seed = 0
    """The seed of the sweep's own random choices."""
    parallelism: _Count = 1
    """The most trials that run at once. It changes only how long the sweep takes."""
    suspend: bool = False
    """If true, the running trials are suspended, and no others start. Kubernetes only."""


class SweepMetadata(Metadata):
    """The sweep's identity. The fields that the API server adds are accepted and left out."""

    name: Annotated[str, Field(pattern=NAME_PATTERN, max_length=MAX_SWEEP_NAME_LENGTH)]
    """The sweep's name. The name of each of its jobs starts with it."""


class TrainingSweep(Model):
    """A search over the settings of a TrainingJob, whose winner depends on neither faults nor timing."""

    api_version: Literal["rollcast.dev/v1alpha1"]
    """The version of this format."""
    kind: Literal["TrainingSweep"]
    """The kind of object."""
    metadata: SweepMetadata
    """The sweep's name, namespace, labels and annotations."""
    spec: SweepSpec
    """What the sweep does."""

    @property
    def job(self) -> TrainingJob:
        """The job that is varied, under the sweep's name."""
        metadata = Metadata(name=self.metadata.name)
        return TrainingJob.model_validate(
            {"apiVersion": self.api_version, "kind": "TrainingJob", "metadata": metadata, "spec": self.spec.job}
        )
