"""A TrainingJob as the API server stores it, and the names that derive from it."""

from dataclasses import dataclass, replace

from rollcast.lifecycle.launch import group_name
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus, StorageLocation
from rollcast.spec.job import TrainingJob
from rollcast.spec.kubernetes import SecretKey
from rollcast.spec.validation import parse_job
from rollcast_operator.settings import Json

REDIS = "redis"
"""The role label of a job's Redis, which is not one of its components."""


@dataclass(frozen=True)
class StoredJob:
    """A TrainingJob that was read from the API server: its parsed spec, its status and its identity."""

    model: TrainingJob
    status: ClusterStatus
    namespace: str
    uid: str
    generation: int
    created: str

    @classmethod
    def read(cls, document: Json) -> "StoredJob":
        """Parses a job. Raises JobError for a mistake that the CRD's schema cannot catch, such as a bad schedule."""
        meta = document["metadata"]
        identity = meta["namespace"], meta["uid"], meta["generation"], meta["creationTimestamp"]
        return cls(parse_job(document | {"metadata": {"name": meta["name"]}}), status_of(document), *identity)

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


def status_of(document: Json) -> ClusterStatus:
    """The status of a job as the API server returns it. This works even if the job's spec does not parse."""
    return ClusterStatus.model_validate(document.get("status", {}))
