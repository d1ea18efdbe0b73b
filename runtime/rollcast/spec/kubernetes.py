"""The parts of a job that only a cluster reads. A local run accepts and ignores them."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rollcast.spec.base import Model, Text

ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", max_length=253)]
Image = Annotated[Text, Field(min_length=1)]
# No part starts with a dot, so the folder cannot leave the volume.
Folder = Annotated[str, Field(pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]*(/[A-Za-z0-9][-._A-Za-z0-9]*)*$", max_length=253)]
URL_PATTERN = r"^s3://[a-z0-9][-.a-z0-9]*(/[A-Za-z0-9_][-._=A-Za-z0-9]*)+/?$"


class PodMetadata(Model):
    """A pod's labels and annotations."""

    labels: dict[str, str] | None = None
    """More labels."""
    annotations: dict[str, str] | None = None
    """More annotations."""


class PodTemplate(Model):
    """Changes to a pod."""

    metadata: PodMetadata | None = None
    """The pod's labels and annotations."""
    spec: dict[str, Any] | None = None
    """Any fields of a pod's spec, laid over ours. The container named `rollcast` is ours; any other is a sidecar."""


class Container(Model):
    """What every pod of a job takes."""

    image: Image | None = None
    """The container image, in place of the default. Kubernetes only."""
    resources: dict[str, Any] | None = None
    """The container's requests and limits, GPUs too, as in a pod. Kubernetes only."""
    template: PodTemplate | None = None
    """A pod template. Kubernetes only."""


class PullSecret(Model):
    """A Secret with a registry's credentials."""

    name: ObjectName
    """The Secret's name, in the job's namespace."""


class SecretKey(Model):
    """One key of a Secret."""

    name: ObjectName
    """The Secret's name, in the job's namespace."""
    key: Annotated[str, Field(pattern=r"^[-._a-zA-Z0-9]+$", max_length=253)] = "url"
    """The key."""


class Redis(Container):
    """The Redis through which components find each other."""

    url_secret: SecretKey | None = None
    """Where to find the redis:// or rediss:// URL of your own Redis. The job then starts none."""


class Code(Model):
    """Your own Python files, for a job that needs no image of its own."""

    config_map: ObjectName
    """The ConfigMap whose files are the components' working directory. Locally, only one in the job's file counts."""


class Storage(Model):
    """Where the run folder is kept: on a volume, or in an object store."""

    url: Annotated[str, Field(pattern=URL_PATTERN, max_length=512)] | None = None
    """s3://BUCKET/FOLDER, in place of a claim. The same one resumes. A local run honours this field, and no other."""
    credentials_secret: ObjectName | None = None
    """For `url`: a Secret whose keys, such as AWS_ACCESS_KEY_ID, become the learner's environment variables."""
    size: Annotated[str, Field(pattern=r"^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i)$", max_length=32)] | None = None
    """The size of a new claim, such as 10Gi. The chart sets the default."""
    storage_class_name: Annotated[str, Field(max_length=253)] | None = None
    """The class of a new claim. The chart sets the default."""
    access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] | None = None
    """The access mode of a new claim. The chart sets the default."""
    delete_with_job: bool = False
    """Delete a new claim, with the checkpoints and the policy, when the job is deleted."""
    claim_name: ObjectName | None = None
    """An existing claim to use. Rollcast never changes or deletes it."""
    folder: Folder | None = None
    """The run folder on that claim. By default a new one; name an earlier job's folder to continue it."""
