"""A TrainingJob as the API server stores it, and the names that derive from it."""

from dataclasses import dataclass

from rollcast.lifecycle.launch import group_name
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus, StorageLocation
from rollcast.spec.job import TrainingJob
from rollcast.spec.kubernetes import SecretKey
from rollcast.spec.validation import parse_job
from rollcast_operator.settings import Json

REDIS = "redis"
"""The role label of a job's Redis, which is no component."""


@dataclass(frozen=True)
class StoredJob:
    model: TrainingJob
    status: ClusterStatus
    namespace: str
    uid: str
    generation: int
    created: str

    @classmethod
    def read(cls, document: Json) -> "StoredJob":
        """Raises JobError for what the schema cannot refuse, such as a bad schedule."""
        meta = document["metadata"]
        identity = meta["namespace"], meta["uid"], meta["generation"], meta["creationTimestamp"]
        return cls(parse_job(document | {"metadata": {"name": meta["name"]}}), status_of(document), *identity)

    @property
    def name(self) -> str:
        return self.model.metadata.name

    @property
    def group(self) -> str:
        """Also names the job's Secret, NetworkPolicy, claim and run folder, so a job of the same name shares none."""
        return group_name(self.model, self.uid)

    @property
    def redis_service(self) -> str:
        return f"{self.group}-{REDIS}"

    @property
    def external_redis(self) -> SecretKey | None:
        return self.model.spec.redis.url_secret if self.model.spec.redis else None

    @property
    def run_folder(self) -> StorageLocation | None:
        """On a claim. A job with `storage.url` has none."""
        storage = self.model.spec.storage
        if (storage is None and self.model.spec.training is None) or (storage and storage.url):
            return None
        claim, folder = (storage.claim_name, storage.folder) if storage else (None, None)
        return StorageLocation.model_validate({"claimName": claim or self.group, "folder": folder or self.group})

    def metadata(self, name: str, *, owned: bool = True) -> Json:
        """For an object of this job. Kubernetes deletes an owned one with the job, so we need no finalizer."""
        marks = {labels.MANAGED_BY: "rollcast", labels.JOB: self.name, labels.JOB_UID: self.uid}
        owner = {"apiVersion": self.model.api_version, "kind": self.model.kind, "name": self.name, "uid": self.uid}
        owners = {"ownerReferences": [owner | {"controller": True}]} if owned else {}
        return {"name": name, "namespace": self.namespace, "labels": marks, **owners}

    def owns(self, item: Json) -> bool:
        return any(owner["uid"] == self.uid for owner in item["metadata"].get("ownerReferences", ()))


def status_of(document: Json) -> ClusterStatus:
    return ClusterStatus.model_validate(document.get("status", {}))
