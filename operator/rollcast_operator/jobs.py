"""A TrainingJob as the API server stores it, and the names that derive from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from rollcast.lifecycle.autoscaling import autoscale, scaled
from rollcast.lifecycle.launch import group_name
from rollcast.lifecycle.supervision import reopened
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus, StorageLocation
from rollcast.spec.job import TrainingJob
from rollcast.spec.kubernetes import SecretKey
from rollcast.spec.problems import JobError
from rollcast.spec.validation import parse_job
from rollcast_operator.salvage import salvage
from rollcast_operator.settings import Json

REDIS = "redis"
"""The role label of a job's Redis, which is not one of its components."""
# Kueue would queue a pod with its label a second time, and kubectl would prune an object with the other.
_UNSHARED_LABELS = ("kueue.x-k8s.io/", "applyset.kubernetes.io/")


@dataclass(frozen=True)
class StoredJob:
    """A TrainingJob that was read from the API server: its parsed spec, its status and its identity."""

    model: TrainingJob
    status: ClusterStatus
    namespace: str
    uid: str
    generation: int
    created: str
    labels: Mapping[str, str] = field(default_factory=dict)
    container_defaults: Json = field(default_factory=dict)
    """The requests and limits that the namespace gives to a container that states none."""
    invalid: tuple[str, Json] | None = None
    """For a started job whose spec is no longer valid: the mistakes, and the real `spec.training`."""

    @classmethod
    def read(cls, document: Json, container_defaults: Json | None = None) -> "StoredJob":
        """Parses a job. Raises JobError for a mistake that the CRD's schema cannot catch, such as a bad schedule."""
        meta, status, invalid = document["metadata"], status_of(document), None
        try:
            model = parse_job(document | {"metadata": {"name": meta["name"]}})
        except JobError as error:
            if not (salvaged := salvage(document) if status.components else None):
                raise
            model, invalid = salvaged[0], (str(error), salvaged[1])
        if status.finished and meta.get("annotations", {}).get(labels.RETRY) == status.completion_time:
            status = cast(ClusterStatus, reopened(status))
        identity = meta["namespace"], meta["uid"], meta["generation"], meta["creationTimestamp"]
        return cls(model, status, *identity, meta.get("labels", {}), container_defaults or {}, invalid).with_status(
            status
        )

    def with_status(self, status: ClusterStatus) -> "StoredJob":
        """A copy of the job with this status, and with as many actors as its `autoscale` has chosen."""
        # The status lacks a choice before the first pass, and its choice may not fit an edited `autoscale`.
        return replace(self, model=scaled(self.model, autoscale(self.model, status, None)), status=status)

    @property
    def shared_labels(self) -> dict[str, str]:
        """The job's own labels, which its pods and its claim get too."""
        return {name: value for name, value in self.labels.items() if not name.startswith(_UNSHARED_LABELS)}

    @property
    def uses_kueue(self) -> bool:
        return labels.KUEUE_QUEUE in self.labels

    @property
    def has_own_claim(self) -> bool:
        """Whether Rollcast creates a claim for the job."""
        storage = self.model.spec.storage
        return self.run_folder is not None and not (storage and storage.claim_name)

    @property
    def priority_class_name(self) -> str | None:
        """The job's PriorityClass, or else that of its learner's template."""
        template = self.model.spec.learner.template
        name = self.model.spec.priority_class_name or (template and (template.spec or {}).get("priorityClassName"))
        return name if isinstance(name, str) else None

    def with_default_image(self, image: str) -> "StoredJob":
        """A copy of the job in which the roles that name no image get this one."""
        return replace(self, status=self.status.model_copy(update={"default_image": image}))

    @property
    def name(self) -> str:
        return self.model.metadata.name

    @property
    def group(self) -> str:
        """The job's unique name, for its messaging group, Secret, NetworkPolicy, claim and run folder."""
        return group_name(self.model, self.uid)

    @property
    def redis_service(self) -> str:
        return f"{self.group}-{REDIS}"

    @property
    def external_redis(self) -> SecretKey | None:
        """Where to find the URL of the user's own Redis, or None if the job has a Redis pod."""
        return self.model.spec.redis.url_secret if self.model.spec.redis else None

    @property
    def run_folder(self) -> StorageLocation | None:
        """The claim and folder that hold the run, or None if the job uses `storage.url` or stores nothing."""
        storage = self.model.spec.storage
        if (storage is None and self.model.spec.training is None) or (storage and storage.url):
            return None
        claim, folder = (storage.claim_name, storage.folder) if storage else (None, None)
        return StorageLocation.model_validate({"claimName": claim or self.group, "folder": folder or self.group})

    def metadata(self, name: str, *, owned: bool = True) -> Json:
        """The metadata for one of the job's objects. An owned one is deleted with the job, with no finalizer."""
        job_labels = {labels.MANAGED_BY: "rollcast", labels.JOB: self.name, labels.JOB_UID: self.uid}
        owner = {"apiVersion": self.model.api_version, "kind": self.model.kind, "name": self.name, "uid": self.uid}
        owners = {"ownerReferences": [owner | {"controller": True}]} if owned else {}
        return {"name": name, "namespace": self.namespace, "labels": job_labels, **owners}

    def owns(self, item: Json) -> bool:
        """Whether an object has this job, and not an earlier one of the same name, as its owner."""
        return any(owner["uid"] == self.uid for owner in item["metadata"].get("ownerReferences", ()))


def active_pod_names(status: ClusterStatus) -> set[str]:
    """The names of the components' pods that should exist."""
    return {f"{name}-{record.incarnation}" for name, record in status.components.items() if record.active}


def status_of(document: Json) -> ClusterStatus:
    """The status of a job as the API server returns it. This works even if the job's spec does not parse."""
    return ClusterStatus.model_validate(document.get("status", {}))
