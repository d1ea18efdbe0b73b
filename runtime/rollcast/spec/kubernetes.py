"""The parts of a job that describe Kubernetes objects. A local run ignores all but `code` and `storage.url`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rollcast.spec.base import INT32_MAX, Model, Text

ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", max_length=253)]
Image = Annotated[Text, Field(min_length=1)]
# No part starts with a dot, so the folder cannot leave the volume.
Folder = Annotated[str, Field(pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]*(/[A-Za-z0-9][-._A-Za-z0-9]*)*$", max_length=253)]
URL_PATTERN = r"^s3://[a-z0-9][-.a-z0-9]*(/[A-Za-z0-9_][-._=A-Za-z0-9]*)+/?$"
# name[extras]==version, and perhaps an environment marker. Nothing that matches can be one of pip's options or a URL.
REQUIREMENT_PATTERN = r"^[A-Za-z0-9][-._A-Za-z0-9]*(\[[-._A-Za-z0-9, ]*\])? *== *[0-9][-._+!A-Za-z0-9]*( *;[ -~]+)?$"
MAX_BUNDLE_PARTS = 20


class PodMetadata(Model):
    """A pod's labels and annotations."""

    labels: dict[str, str] | None = None
    """Labels to add to the pod."""
    annotations: dict[str, str] | None = None
    """Annotations to add to the pod."""


class PodTemplate(Model):
    """Changes to a pod."""

    metadata: PodMetadata | None = None
    """The pod's labels and annotations."""
    spec: dict[str, Any] | None = None
    """Any fields of a pod's spec, merged over Rollcast's. A container not named `rollcast` is a sidecar."""


class Container(Model):
    """The fields that configure any pod of a job."""

    image: Image | None = None
    """The container image, in place of the default. Kubernetes only."""
    resources: dict[str, Any] | None = None
    """The container's resource requests and limits, including GPUs, written as in a pod. Kubernetes only."""
    template: PodTemplate | None = None
    """A pod template that is merged over the pod that Rollcast builds. Kubernetes only."""


class PullSecret(Model):
    """A Secret with a registry's credentials."""

    name: ObjectName
    """The Secret's name, in the job's namespace."""


class SecretKey(Model):
    """One key of a Secret."""

    name: ObjectName
    """The Secret's name, in the job's namespace."""
    key: Annotated[str, Field(pattern=r"^[-._a-zA-Z0-9]+$", max_length=253)] = "url"
    """The key within the Secret."""


class Redis(Container):
    """The Redis through which components find each other."""

    url_secret: SecretKey | None = None
    """The Secret that holds the redis:// or rediss:// URL of your own Redis. The job then starts no Redis."""


class Bundle(Model):
    """A folder of code, as a compressed archive."""

    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$", max_length=64)]
    """The hash of the archive, which each pod checks."""
    parts: Annotated[int, Field(ge=1, le=MAX_BUNDLE_PARTS)] | None = None
    """The number of ConfigMaps that hold the archive."""
    url: Annotated[str, Field(pattern=URL_PATTERN, max_length=512)] | None = None
    """The folder of a bucket that holds the archive, if it is too large for ConfigMaps."""

    @property
    def config_maps(self) -> list[str]:
        """The names of the ConfigMaps, in order. Jobs with the same code share them."""
        return [f"rollcast-code-{self.sha256[:20]}-{part}" for part in range(self.parts or 0)]


class Code(Model):
    """Your own Python files and the packages that they need, for a job that has no image of its own."""

    config_map: ObjectName | None = None
    """The ConfigMap whose files become the components' working directory. A local run reads it from the job file."""
    bundle: Bundle | None = None
    """The folder that becomes the components' working directory. `rollcast submit --code` sets this field."""
    requirements: (
        Annotated[list[Annotated[str, Field(pattern=REQUIREMENT_PATTERN, max_length=256)]], Field(max_length=256)]
        | None
    ) = None
    """Packages that each pod installs as it starts, each as name==version. A local run only checks their versions."""
    index_url: Annotated[str, Field(pattern=r"^https?://[!-~]+$", max_length=1024)] | None = None
    """The package index for `requirements`, in place of pip's default."""

    @property
    def config_maps(self) -> list[str]:
        """The names of the ConfigMaps that the pods mount."""
        return [self.config_map] if self.config_map else self.bundle.config_maps if self.bundle else []


class Storage(Model):
    """Where the run folder is kept: on a volume, or in an object store."""

    url: Annotated[str, Field(pattern=URL_PATTERN, max_length=512)] | None = None
    """Keeps the run folder at s3://BUCKET/FOLDER, in place of a volume claim. A job with the same URL resumes
    from it. This is the only field of `storage` that a local run uses."""
    credentials_secret: ObjectName | None = None
    """For `url`: a Secret whose keys, such as AWS_ACCESS_KEY_ID, become the learner's environment variables."""
    size: Annotated[str, Field(pattern=r"^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i)$", max_length=32)] | None = None
    """The size of the volume claim that Rollcast creates, such as 10Gi. The chart sets the default."""
    storage_class_name: Annotated[str, Field(max_length=253)] | None = None
    """The storage class of the volume claim that Rollcast creates. The chart sets the default."""
    access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] | None = None
    """The access mode of the volume claim that Rollcast creates. The chart sets the default."""
    delete_with_job: bool = False
    """If true, deleting the job also deletes the claim that Rollcast created, with the checkpoints and the policy."""
    ttl_seconds: Annotated[int, Field(ge=0, le=INT32_MAX)] | None = None
    """The claim that Rollcast created is deleted once no unfinished job has used it for this long. Without this field
    or a default in the chart, it is kept."""
    claim_name: ObjectName | None = None
    """The name of an existing volume claim to use. Rollcast never changes or deletes it."""
    folder: Folder | None = None
    """The run folder on `claimName`. By default it is a new folder. Name an earlier job's folder to continue it."""
