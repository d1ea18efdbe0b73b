"""Applies a plan to the cluster. Every step is safe to repeat, so the operator may crash at any point."""

import asyncio
import base64
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

from rollcast.lifecycle.reports import shorten
from rollcast.lifecycle.status import ComponentState, seconds_of
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus
from rollcast_operator.api import CONFIG_MAP, POD, SECRET, TRAINING_JOB, ApiError, Kind, KubernetesApi
from rollcast_operator.jobs import StoredJob, status_of
from rollcast_operator.manifests.dependencies import dependencies, run_record
from rollcast_operator.manifests.merge import merge
from rollcast_operator.manifests.pods import SecretKeys, component_pod, redis_pod
from rollcast_operator.observe import MAX_MESSAGE_LENGTH
from rollcast_operator.plan import Plan
from rollcast_operator.queueing.admission import POD_OVER_QUOTA
from rollcast_operator.redis_link import RedisAddress
from rollcast_operator.settings import Json, Settings

BUNDLE_UPLOAD_SECONDS = 120
"""`rollcast submit` creates a job before the ConfigMaps that it owns, so they may be missing for this long."""
MAX_BATCH = 16
MAX_PASS_SECONDS = 10
"""A pass that takes longer than this gives its worker to the next job, and continues later."""


class BlockedError(Exception):
    """Something that the job needs cannot be created at the moment. The job's status shows the reason."""

    def __init__(self, reason: str, message: str) -> None:
        self.blocked = BlockedReason(reason, shorten(message, MAX_MESSAGE_LENGTH))


async def ensure_dependencies(api: KubernetesApi, job: StoredJob, settings: Settings) -> RedisAddress:
    """Creates whichever of the job's Secret, Service, NetworkPolicy and claim is missing. Returns Redis's address."""
    await _check_folder_is_free(api, job)
    wanted = dependencies(job, settings, password=secrets.token_hex(24), token=secrets.token_hex(32))
    secret: Json | None = None
    is_new = not job.status.conditions  # Nothing is created for a job before its first status is saved.
    for manifest in wanted:
        found = None if is_new else await api.get(Kind.of(manifest), job.namespace, manifest["metadata"]["name"])
        if found is None and manifest["kind"] == "PersistentVolumeClaim" and job.status.progress.steps:
            # With a new claim, training would silently start again from step 0.
            raise BlockedError(
                "ClaimLost", f"the claim {manifest['metadata']['name']}, with the checkpoints, was deleted"
            )
        found = found or await create(api, manifest)
        if found is None or found["metadata"].get("labels", {}).get(labels.JOB_UID) != job.uid:
            raise name_taken(manifest)
        secret = secret or found  # The Secret comes first.
    storage = job.model.spec.storage
    if storage and storage.url and not _has_started(job.status) and labels.SWEEP not in job.labels:
        with suppress(BlockedError):  # The job can run without it.
            await create(api, run_record(job, storage.url))
    return await redis_address(api, job, secret)


async def check_code(api: KubernetesApi, job: StoredJob) -> None:
    """Raises BlockedError if a ConfigMap with the job's code is missing. A pod would wait for it in silence."""
    code = job.model.spec.code
    for name in code.config_maps if code else ():
        if not await api.exists(CONFIG_MAP, job.namespace, name):
            if code and code.bundle and time.time() - seconds_of(job.created) < BUNDLE_UPLOAD_SECONDS:
                raise BlockedError("Starting", f"waiting for its code to be uploaded to the ConfigMap {name}")
            raise BlockedError("MissingConfigMap", f"there is no ConfigMap {name}, which spec.code needs")


async def redis_address(api: KubernetesApi, job: StoredJob, secret: Json | None = None) -> RedisAddress:
    """Reads Redis's URL from the job's own Secret, or from the one that `spec.redis.urlSecret` names."""
    name, key = job.group, str(SecretKeys.REDIS_URL)
    if job.external_redis:
        name, key = job.external_redis.name, job.external_redis.key
    if job.external_redis or secret is None:
        secret = await api.get(SECRET, job.namespace, name)
    if secret is None or key not in secret.get("data", {}):
        raise BlockedError("BadRedisSecret", f"there is no Secret {name} with a key {key}")
    url = base64.b64decode(secret["data"][key]).decode(errors="replace")
    address = RedisAddress.parse(url) if url == url.strip() else None
    if address is None:
        form = "redis[s]://[[user]:password@]host[:port][/database], with no line break"
        raise BlockedError("BadRedisSecret", f"the key {key} of the Secret {name} should look like {form}")
    return address


async def stop_pods(api: KubernetesApi, plan: Plan) -> bool:
    """Deletes pods and stops sidecars as the plan says. Returns False if time ran out first."""
    job = plan.job
    deletions = [partial(api.delete, POD, job.namespace, pod.name, uid=pod.uid) for pod in plan.delete]
    # A deadline that has passed makes the kubelet stop the sidecars, and keep every log.
    deadline = {"spec": {"activeDeadlineSeconds": 1}}
    sidecar_stops = [partial(api.patch, POD, job.namespace, pod.name, pod.uid, deadline) for pod in plan.stop_sidecars]
    return await in_batches([*deletions, *sidecar_stops])


async def start_pods(api: KubernetesApi, plan: Plan, settings: Settings, placements: Mapping[str, Json]) -> bool:
    """Creates the plan's pods, with the core's first. Returns False if time ran out first.

    `placements` has what Kueue adds to the pod of each component.
    """
    job = plan.job
    taken: list[Json] = []

    async def start(build: Callable[[], Json]) -> None:
        pod = build()
        pod = merge(pod, placements.get(pod["metadata"]["labels"][labels.COMPONENT], {}))
        if await create(api, pod) is None:  # The plan saw all of the job's own pods, so this is another's.
            taken.append(pod)

    builders = [partial(redis_pod, job, plan.start_redis, settings)] if plan.start_redis else []
    builders += [partial(component_pod, job, component, number, settings) for component, number in plan.start]
    finished = await in_batches(partial(start, build) for build in builders)
    if taken:
        raise name_taken(min(taken, key=lambda pod: pod["metadata"]["name"]))
    return finished


async def in_batches(calls: Iterable[Callable[[], Awaitable[object]]]) -> bool:
    """Makes the calls in batches that grow slowly, so that it costs one call if the server would refuse them all.

    A small job's calls are made one by one, because each call that is in flight has a connection of about 400 KB.
    """
    calls, done, deadline = iter(calls), 0, time.monotonic() + MAX_PASS_SECONDS
    while batch := list(islice(calls, min(max(done // 3, 1), MAX_BATCH))):
        if time.monotonic() > deadline:
            return False
        for result in await asyncio.gather(*(call() for call in batch), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
        done += len(batch)
    return True


async def create(api: KubernetesApi, manifest: Json) -> Json | None:
    """Creates an object. Returns None if its name is taken, and raises BlockedError if the API server refuses it."""
    try:
        return await api.create(manifest)
    except ApiError as error:
        if error.status in (0, 429):
            raise
        reason = {400: "Invalid", 403: "Forbidden", 422: "Invalid"}.get(error.status, "CreateFailed")
        if "exceeded quota" in str(error) or "status unknown for quota" in str(error):
            reason = POD_OVER_QUOTA if manifest["kind"] == "Pod" else "QuotaExceeded"
        raise BlockedError(reason, str(error)) from None


def name_taken(manifest: Json) -> BlockedError:
    """Returns the error for an object whose name is that of somebody else's."""
    return BlockedError(
        "NameTaken", f"the {manifest['kind']} {manifest['metadata']['name']} exists, and is not this job's"
    )


async def _check_folder_is_free(api: KubernetesApi, job: StoredJob) -> None:
    """Two learners in one folder would fence each other off. The job that has started gets it, or else the older."""
    storage = job.model.spec.storage
    if storage is None or storage.folder is None or _has_started(job.status):
        return
    for other in await api.find(TRAINING_JOB, job.namespace):
        meta, status = other["metadata"], status_of(other)
        theirs = status.storage.document() if status.storage else other["spec"].get("storage", {})
        same = (theirs.get("claimName"), theirs.get("folder")) == (storage.claim_name, storage.folder)
        older = (meta["creationTimestamp"], meta["name"]) < (job.created, job.name)
        if same and meta["uid"] != job.uid and not status.finished and (older or _has_started(status)):
            raise BlockedError("FolderInUse", f"the job {meta['name']} has the folder {storage.folder} until it ends")


def _has_started(status: ClusterStatus) -> bool:
    return any(
        r.last_exit or r.state in (ComponentState.CREATED, ComponentState.RUNNING) for r in status.components.values()
    )
