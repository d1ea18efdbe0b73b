"""What a pass reads about a job before it plans: its pods and Workloads, and what Redis and Events add to those."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import cast

from rollcast.lifecycle.components import Component, Role
from rollcast.lifecycle.reports import Report
from rollcast.lifecycle.status import ComponentState
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec import labels
from rollcast_operator.api import EVENT, POD, KubernetesApi, NotServedError
from rollcast_operator.apply import BlockedError, redis_address
from rollcast_operator.job_cache import JobCache, OwnedObjects
from rollcast_operator.jobs import REDIS, StoredJob
from rollcast_operator.kueue_link import KueueLink
from rollcast_operator.observe import Pod, observe, setup_problem
from rollcast_operator.redis_link import RedisAddress, read_success
from rollcast_operator.settings import Json, Settings

SETUP_SECONDS = 10
"""The Events of a pod that its node has been setting up for this long are read, and then again this often."""


class JobReader:
    """Reads no more than a pass needs."""

    def __init__(self, api: KubernetesApi, kueue_link: KueueLink, settings: Settings) -> None:
        self._api, self._kueue, self._settings = api, kueue_link, settings

    async def objects(self, cache: JobCache, job: StoredJob) -> OwnedObjects:
        """Lists the job's pods and Workloads, unless this pass may reuse the last listing."""
        may_reuse, cache.may_reuse_objects = cache.may_reuse_objects, False
        is_edited = job.generation != job.status.observed_generation or job.uses_kueue != _had_workloads(job)
        objects = cache.objects if may_reuse and not is_edited else None
        if objects and time.monotonic() - objects.read_at < self._settings.resync_seconds:
            return objects
        changes, read_at, workloads = cache.changes, time.monotonic(), cast("dict[str, Json] | None", {})
        pods, taken_names = list[Pod](), set[str]()
        for pod in await self._api.scan(POD, job.namespace, label_selector=f"{labels.JOB}={job.name}"):
            if job.owns(pod):
                pods.append(observe(pod))
            elif "deletionTimestamp" in pod["metadata"]:
                taken_names.add(pod["metadata"]["name"])
        if job.uses_kueue or _had_workloads(job):
            try:
                workloads = await self._kueue.workloads(job)
            except NotServedError:
                workloads = None
        objects = OwnedObjects(pods, taken_names, workloads, read_at)
        cache.objects = objects if cache.changes == changes else None
        return objects

    async def success(self, cache: JobCache, job: StoredJob, pods: list[Pod]) -> Report | None:
        """Asks Redis whether a learner whose pod has been deleted had succeeded first."""
        name = Component(job.name, Role.LEARNER, 0).name
        record = job.status.components.get(name)
        if not (record and record.active):
            return None
        if pod := next((pod for pod in pods if pod.name == f"{name}-{record.incarnation}"), None):
            is_lost = bool(pod.exit and pod.exit.disruption)
        else:  # An earlier operator may have created the pod without ever seeing it.
            is_lost = record.state is not ComponentState.STARTING or cache.passes == 0
        servers = [pod for pod in pods if pod.role == REDIS and not pod.exit]
        if is_lost and (job.external_redis or any(pod.started and pod.address for pod in servers)):
            with suppress(BlockedError):
                base = cache.redis_address or await redis_address(self._api, job)
                if address := reachable_address(job, base, max(servers, key=lambda pod: pod.incarnation, default=None)):
                    return await read_success(address, job.group)
        return None

    async def setup_problem(self, job: StoredJob, pods: list[Pod]) -> tuple[BlockedReason | None, float | None]:
        """Returns why the pod that has been preparing for longest is stuck, if it is, and when to look again."""
        preparing = [pod for pod in pods if pod.preparing and not pod.exit]
        if job.status.finished or not preparing:
            return None, None
        pod = min(preparing, key=lambda pod: (pod.role != Role.LEARNER, pod.created))
        if time.time() < pod.created + SETUP_SECONDS:
            return None, pod.created + SETUP_SECONDS
        events = await self._api.find(EVENT, job.namespace, field_selector=f"involvedObject.uid={pod.uid}")
        return setup_problem(pod, events), time.time() + SETUP_SECONDS


def reachable_address(job: StoredJob, address: RedisAddress, redis: Pod | None) -> RedisAddress | None:
    """Where the operator reaches the job's Redis. Its own is dialled directly, so a restart of it shows at once."""
    if job.external_redis:
        return address
    return replace(address, host=redis.address) if redis and redis.started and redis.address else None


def _had_workloads(job: StoredJob) -> bool:
    return bool(job.status.queue and job.status.queue.workloads)
