"""What the chart tells the operator. values.yaml explains each field."""

from typing import Any

from rollcast.spec.base import Model

Json = dict[str, Any]

VARIABLE = "ROLLCAST_OPERATOR_SETTINGS"


class StorageDefaults(Model):
    size: str
    access_mode: str
    storage_class_name: str | None = None


class RedisDefaults(Model):
    image: str
    resources: Json = {}


class JobDefaults(Model):
    image: str
    image_pull_policy: str
    image_pull_secrets: list[Json] = []
    resources: Json = {}
    node_selector: dict[str, str] = {}
    tolerations: list[Json] = []
    node_loss_seconds: int
    pod_security_context: Json = {}
    redis: RedisDefaults
    storage: StorageDefaults


class NetworkPolicy(Model):
    enabled: bool
    operator: list[Json]
    prometheus: list[Json]


class Lease(Model):
    namespace: str
    name: str
    seconds: float


class Settings(Model):
    watch_namespace: str
    """Empty for all."""
    lease: Lease
    job_defaults: JobDefaults
    network_policy: NetworkPolicy
    scrape_annotations: bool
    progress_seconds: float
    resync_seconds: float
    watch_timeout_seconds: int
