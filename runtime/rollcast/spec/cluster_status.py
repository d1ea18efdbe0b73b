"""A TrainingJob's `.status`: the status of any run, with the fields that only Kubernetes needs."""

from rollcast.lifecycle.status import Status
from rollcast.spec.base import Model


class StorageLocation(Model):
    """Where a run folder is kept on a cluster."""

    claim_name: str
    """The name of the PersistentVolumeClaim."""
    folder: str
    """The path of the run folder on that claim's volume."""


class ClusterStatus(Status):
    """What the job is doing."""

    observed_generation: int | None = None
    """The generation of the job that this describes."""
    default_image: str | None = None
    """The image of the roles that name none. It is the chart's default when the job started, and survives upgrades."""
    actors: int = 0
    """The number of actors that have a pod or are about to get one."""
    ready_actors: int = 0
    """The number of actors whose program is running."""
    selector: str | None = None
    """The label selector of the actors' pods, for autoscalers."""
    storage: StorageLocation | None = None
    """Where the run folder is. Copy this to a new job's `spec.storage` to continue the run."""
    reader_pod: str | None = None
    """The spec, as JSON, of the pod through which `rollcast fetch` reads the run folder."""
