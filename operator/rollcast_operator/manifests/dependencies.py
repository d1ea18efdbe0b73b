"""Builds the objects that a job's pods depend on: its Secret, Redis's Service, its NetworkPolicy and its claim."""

import json

from rollcast.spec import labels
from rollcast.spec.kubernetes import Storage
from rollcast_operator.jobs import REDIS, StoredJob
from rollcast_operator.manifests.pods import METRICS_PORT, REDIS_PORT, SecretKeys, reader_pod
from rollcast_operator.settings import Json, Settings

CLAIM_TTL = "rollcast.dev/ttl-seconds"
# Argo CD takes an object with this label and no owner for one that it should prune.
_TRACKING_LABEL = "app.kubernetes.io/instance"


def dependencies(job: StoredJob, settings: Settings, *, password: str, token: str) -> list[Json]:
    """The manifests of all that the job needs apart from pods, with the Secret first."""
    objects = [_secret(job, password, token)]
    if not job.external_redis:
        objects.append(_service(job))
    if settings.network_policy.enabled:
        objects.append(_network_policy(job, settings))
    if job.has_own_claim:
        objects.append(claim(job, settings))
    return objects


def run_record(job: StoredJob, url: str) -> Json:
    """A ConfigMap that outlives the job, as a claim would, and tells `rollcast fetch` where its run folder is."""
    metadata = job.metadata(f"{job.group}-run", owned=False)
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": True, "data": {"url": url}}


def _secret(job: StoredJob, password: str, token: str) -> Json:
    data = {SecretKeys.TOKEN: token}
    if not job.external_redis:
        data[SecretKeys.REDIS_URL] = f"redis://:{password}@{job.redis_service}.{job.namespace}.svc:{REDIS_PORT}"
        # In a file, the password is on no command line. Redis holds only soft state, so it saves nothing.
        data[SecretKeys.REDIS_CONFIG] = f'port {REDIS_PORT}\nrequirepass {password}\nsave ""\n'
    metadata = job.metadata(job.group)
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "stringData": data}


def _service(job: StoredJob) -> Json:
    spec = {"selector": {labels.JOB_UID: job.uid, labels.ROLE: REDIS}, "ports": [{"name": REDIS, "port": REDIS_PORT}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": job.metadata(job.redis_service), "spec": spec}


def _network_policy(job: StoredJob, settings: Settings) -> Json:
    own = {"matchLabels": {labels.JOB_UID: job.uid}}
    # ZeroMQ listens on ephemeral ports, so the job's own pods may reach any.
    ingress: list[Json] = [{"from": [{"podSelector": own}]}]
    policy = settings.network_policy
    for peers, port in ((policy.operator, REDIS_PORT), (policy.prometheus, METRICS_PORT)):
        if peers:  # A rule with no peers would admit everybody.
            ingress.append({"from": peers, "ports": [{"protocol": "TCP", "port": port}]})
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": job.metadata(job.group),
        "spec": {"podSelector": own, "policyTypes": ["Ingress"], "ingress": ingress},
    }


def claim(job: StoredJob, settings: Settings) -> Json:
    """The manifest of the claim that Rollcast creates for a job that names none."""
    storage, defaults = job.model.spec.storage or Storage(), settings.job_defaults.storage
    spec: Json = {
        "accessModes": [storage.access_mode or defaults.access_mode],
        "resources": {"requests": {"storage": storage.size or defaults.size}},
    }
    # An empty class means "none", which is not the same as leaving it out.
    storage_class = defaults.storage_class_name if storage.storage_class_name is None else storage.storage_class_name
    if storage_class is not None:
        spec["storageClassName"] = storage_class
    metadata = job.metadata(job.group, owned=storage.delete_with_job)
    metadata["annotations"] = {labels.READER_POD: json.dumps(reader_pod(job, settings))}
    metadata["labels"] = {k: v for k, v in job.shared_labels.items() if k != _TRACKING_LABEL} | metadata["labels"]
    if (ttl := defaults.ttl_seconds if storage.ttl_seconds is None else storage.ttl_seconds) is not None:
        metadata["annotations"][CLAIM_TTL] = str(ttl)
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}
