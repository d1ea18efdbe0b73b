"""Carries out a plan. Every step can be repeated, so a pass may die anywhere."""

import asyncio
import base64
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from itertools import islice

from rollcast.lifecycle.reports import shorten
from rollcast.lifecycle.status import State
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus
from rollcast_operator.controller.api import Api, ApiError
from rollcast_operator.controller.redis_link import Address
from rollcast_operator.jobs import StoredJob, status_of
from rollcast_operator.manifests.pods import SecretKeys, component_pod, redis_pod
from rollcast_operator.manifests.support import support
from rollcast_operator.observe import MAX_MESSAGE
from rollcast_operator.plan import Plan
from rollcast_operator.settings import Json, Settings

MAX_BATCH = 16
TURN_SECONDS = 10
"""A pass that takes longer hands its worker to the next job, and goes on later."""


class RefusedError(Exception):
    """Something that the job needs cannot be made just now."""

    def __init__(self, reason: str, message: str) -> None:
        self.blocked = BlockedReason(reason, shorten(message, MAX_MESSAGE))


async def ensure_support(api: Api, job: StoredJob, settings: Settings) -> Address:
    """Makes whichever of the Secret, Service, NetworkPolicy and claim is missing. Returns Redis's address."""
    await _check_folder(api, job)
    wanted = support(job, settings, password=secrets.token_hex(24), token=secrets.token_hex(32))
    secret: Json | None = None
    for item in wanted:
        found = await api.get(item["kind"], job.namespace, item["metadata"]["name"])
        if found is None and item["kind"] == "PersistentVolumeClaim" and job.status.progress.steps:
            # A new one would start training again from nothing, without a word.
            raise RefusedError("ClaimLost", f"the claim {item['metadata']['name']}, with the checkpoints, was deleted")
        found = found or await _create(api, item)
        if found is None or found["metadata"].get("labels", {}).get(labels.JOB_UID) != job.uid:
            raise _taken(item)
        secret = secret or found
    name, key = job.group, str(SecretKeys.REDIS_URL)
    if job.external_redis:
        name, key = job.external_redis.name, job.external_redis.key
        secret = await api.get("Secret", job.namespace, name)
    if secret is None or key not in secret.get("data", {}):
        raise RefusedError("BadRedisSecret", f"there is no Secret {name} with a key {key}")
    url = base64.b64decode(secret["data"][key]).decode(errors="replace")
    address = Address.parse(url) if url == url.strip() else None
    if address is None:
        form = "redis[s]://[[user]:password@]host[:port][/database], with no line break"
        raise RefusedError("BadRedisSecret", f"the key {key} of the Secret {name} should look like {form}")
    return address


async def stop_pods(api: Api, job: StoredJob, plan: Plan) -> bool:
    """Returns whether all was done."""
    deletions = [partial(api.delete, "Pod", job.namespace, pod.name, uid=pod.uid) for pod in plan.delete]
    # A deadline that has passed makes the kubelet stop the sidecars, and keep every log.
    deadline = {"spec": {"activeDeadlineSeconds": 1}}
    halts = [partial(api.patch, "Pod", job.namespace, pod.name, pod.uid, deadline) for pod in plan.halt]
    return await _in_batches([*deletions, *halts])


async def start_pods(api: Api, job: StoredJob, plan: Plan, settings: Settings) -> bool:
    """Redis and the learner come first, so that a tight quota is not spent on actors. Returns whether all was done."""
    taken: list[Json] = []

    async def start(build: Callable[[], Json]) -> None:
        pod = build()
        if await _create(api, pod) is None:  # The plan has just seen all of the job's own.
            taken.append(pod)

    builders = [partial(redis_pod, job, plan.start_redis, settings)] if plan.start_redis else []
    builders += [partial(component_pod, job, component, number, settings) for component, number in plan.start]
    finished = await _in_batches(partial(start, build) for build in builders)
    if taken:
        raise _taken(min(taken, key=lambda pod: pod["metadata"]["name"]))
    return finished


async def _in_batches(calls: Iterable[Callable[[], Awaitable[None]]]) -> bool:
    """Batches of 1, 1, 2, 4 ..., so that a refusal of all costs one call."""
    calls, done, deadline = iter(calls), 0, time.monotonic() + TURN_SECONDS
    while batch := list(islice(calls, min(max(done, 1), MAX_BATCH))):
        if time.monotonic() > deadline:
            return False
        for result in await asyncio.gather(*(call() for call in batch), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
        done += len(batch)
    return True


async def _create(api: Api, item: Json) -> Json | None:
    try:
        return await api.create(item)
    except ApiError as error:
        if error.status in (0, 429):
            raise
        reason = {400: "Invalid", 403: "Forbidden", 422: "Invalid"}.get(error.status, "CreateFailed")
        raise RefusedError("QuotaExceeded" if "exceeded quota" in str(error) else reason, str(error)) from None


def _taken(item: Json) -> RefusedError:
    return RefusedError("NameTaken", f"the {item['kind']} {item['metadata']['name']} exists, and is not this job's")


async def _check_folder(api: Api, job: StoredJob) -> None:
    """Two learners in one folder would depose each other. The job that has started, or else the older, has it."""
    storage = job.model.spec.storage
    if storage is None or storage.folder is None or _has_started(job.status):
        return
    for other in await api.find("TrainingJob", job.namespace):
        meta, status = other["metadata"], status_of(other)
        theirs = status.storage.document() if status.storage else other["spec"].get("storage", {})
        same = (theirs.get("claimName"), theirs.get("folder")) == (storage.claim_name, storage.folder)
        older = (meta["creationTimestamp"], meta["name"]) < (job.created, job.name)
        if same and meta["uid"] != job.uid and not status.finished and (older or _has_started(status)):
            raise RefusedError("FolderInUse", f"the job {meta['name']} has the folder {storage.folder} until it ends")


def _has_started(status: ClusterStatus) -> bool:
    return any(r.last_exit or r.state in (State.CREATED, State.RUNNING) for r in status.components.values())
