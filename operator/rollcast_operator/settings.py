"""The operator's settings, which the chart passes as JSON in one variable. Its values.yaml explains each field."""

from typing import Any

from rollcast.spec.base import Model

Json = dict[str, Any]

VARIABLE = "ROLLCAST_OPERATOR_SETTINGS"


class StorageDefaults(Model):
    """The defaults for a job's new claim."""

    size: str
    access_mode: str
    storage_class_name: str | None = None
    ttl_seconds: int | None = None


class RedisDefaults(Model):
    """The defaults for a job's Redis pod."""

    image: str
    resources: Json = {}


class JobDefaults(Model):
    """The defaults for the pods of every job."""

    image: str
    image_pull_policy: str
    image_pull_secrets: list[Json] = []
    resources: Json = {}
    requests: dict[str, str | float] = {}
    pod_labels: dict[str, str] = {}
    pod_annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: list[Json] = []
    node_loss_seconds: int
    pod_security_context: Json = {}
    redis: RedisDefaults
    storage: StorageDefaults


class NetworkPolicySettings(Model):
    """Whether each job gets a NetworkPolicy, and which peers it admits as the operator and as Prometheus."""

    enabled: bool
    operator: list[Json]
    prometheus: list[Json]


class LeaseSettings(Model):
    """The Lease through which the replicas elect a leader."""

    namespace: str
    name: str
    seconds: float


class Settings(Model):
    """Everything that the chart tells the operator."""

    watch_namespace: str
    """The one namespace whose jobs are run. Empty means all namespaces."""
    lease: LeaseSettings
    job_defaults: JobDefaults
    network_policy: NetworkPolicySettings
    scrape_annotations: bool
    progress_seconds: float
    hold_seconds: float = 20
    resync_seconds: float
    watch_timeout_seconds: int
