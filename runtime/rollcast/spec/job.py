"""The whole TrainingJob document."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from rollcast.spec.base import INT32_MAX, Model
from rollcast.spec.fault_tolerance import FaultTolerance
from rollcast.spec.kubernetes import Code, Image, ObjectName, PullSecret, Redis, Storage
from rollcast.spec.roles import ActorSpec, EvaluatorSpec, LearnerSpec
from rollcast.spec.tracking import Tracking
from rollcast.spec.training import Training

# A pod's host name has 63 characters, and `-evaluator-<index>-<incarnation>` may take 23 of them.
MAX_NAME_LENGTH = 40
# The name starts a Service's name too, and those begin with a letter.
NAME_PATTERN = r"^[a-z]([-a-z0-9]*[a-z0-9])?$"


class Metadata(Model):
    """The job's identity. The fields that the API server adds are accepted and left out."""

    model_config = ConfigDict(extra="ignore")

    name: Annotated[str, Field(pattern=NAME_PATTERN, max_length=MAX_NAME_LENGTH)]
    """The job's name. The name of each of its components starts with it."""
    namespace: str | None = None
    """The job's namespace. Kubernetes only."""
    labels: dict[str, str] | None = None
    """The job's labels. Kubernetes only."""
    annotations: dict[str, str] | None = None
    """The job's annotations. Kubernetes only."""


class JobSpec(Model):
    """What the job runs, on how many components, and how it handles failures."""

    training: Training | None = None
    """What to train, and how. Leave it out to run your own programs: each role then needs `command`."""
    learner: LearnerSpec = LearnerSpec()
    """The learners, which update the policy from the actors' rollouts."""
    actor: ActorSpec = ActorSpec()
    """The actors, which step environments and send rollouts to the learner."""
    evaluator: EvaluatorSpec = EvaluatorSpec()
    """The evaluators, which play evaluation episodes so that the actors need not."""
    fault_tolerance: FaultTolerance = FaultTolerance()
    """How often components are restarted, how many actors the learner needs, and the timeouts."""
    image: Image | None = None
    """The container image of every role. The chart sets the default. Kubernetes only."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """The pull policy of every role's image. The chart sets the default. Kubernetes only."""
    image_pull_secrets: Annotated[list[PullSecret], Field(max_length=32)] | None = None
    """Secrets with credentials for private registries, in addition to the chart's. Kubernetes only."""
    priority_class_name: ObjectName | None = None
    """The PriorityClass of the job's pods, which also decides the job's place in the queue. Kubernetes only."""
    code: Code | None = None
    """Your own Python files, and the packages that they need."""
    redis: Redis | None = None
    """Changes to the pod of the job's Redis, or the address of a Redis of your own. Kubernetes only."""
    storage: Storage | None = None
    """Where the run folder is kept. On a cluster, a job with `training` gets a volume claim unless it has a `url`."""
    tracking: Tracking | None = None
    """Sends the run's settings, metrics and final policy to MLflow or Weights & Biases."""
    encryption: Literal["none", "curve"] = "none"
    """`curve` encrypts all messages between components, with ZeroMQ's CURVE. Kubernetes only."""
    suspend: bool = False
    """If true, the job saves a checkpoint and frees every pod. It resumes once this is false. Kubernetes only."""
    active_deadline_seconds: Annotated[int, Field(ge=1, le=INT32_MAX)] | None = None
    """The job fails once it has been active for this long since it started or last resumed. Kubernetes only."""
    ttl_seconds_after_finished: Annotated[int, Field(ge=0, le=INT32_MAX)] | None = None
    """The job is deleted this long after it succeeded or failed. Kubernetes only."""
    clean_pod_policy: Literal["Running", "All"] = "Running"
    """Which pods are deleted when the job ends. `Running` keeps those that ended, for their logs. Kubernetes only."""


class TrainingJob(Model):
    """A reinforcement-learning job: a learner, actors, and the Redis through which they find each other."""

    api_version: Literal["rollcast.dev/v1alpha1"]
    """The version of this format."""
    kind: Literal["TrainingJob"]
    """The kind of object."""
    metadata: Metadata
    """The job's name, namespace, labels and annotations."""
    spec: JobSpec
    """What the job does."""
