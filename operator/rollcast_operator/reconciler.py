"""One pass over one job: read the job and its pods, plan, save the status, and then apply the plan.

A watch event only says which job to look at. Every decision rests on a fresh read, so it does no harm if an event
is late, repeated or lost.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import cast

from rollcast.lifecycle.conditions import with_conditions
from rollcast.lifecycle.reports import encode_exit_records, shorten
from rollcast.lifecycle.status import ExitCause, Phase
from rollcast.lifecycle.supervision import BlockedReason, exit_records, stop
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast_operator.api import POD, TRAINING_JOB, ApiError, KubernetesApi
from rollcast_operator.apply import BlockedError, ensure_dependencies, start_pods, stop_pods
from rollcast_operator.events import Event, events_between, restarts_between
from rollcast_operator.jobs import StoredJob, status_of
from rollcast_operator.observe import MAX_MESSAGE_LENGTH, Pod, observe
from rollcast_operator.plan import Plan, expiry_time, plan
from rollcast_operator.redis_link import UNREACHABLE_AFTER_SECONDS, RedisAddress, RedisLink
from rollcast_operator.settings import Json, Settings
from rollcast_operator.work_queue import JobKey

log = logging.getLogger(__name__)

MAX_WARNINGS = 20
MAX_RETRY_SECONDS = 15


@dataclass
class JobCache:
    """What the operator remembers about a job between passes. All of it may be lost, since the status is the record."""

    uid: str
    phase: Phase = Phase.PENDING
    reason: str = "Starting"
    restarts: Counter[tuple[str, ExitCause]] = field(default_factory=Counter)
    """The restarts that this replica has seen, by role and cause."""
    grace_until: float = 0.0
    """The time before which the startup timeout does not fail the job."""
    apply_error: BlockedReason | None = None
    """Why the last pass could not create something."""
    blocked_passes: int = 0
    """The number of passes in a row that had such an error."""
    dependencies_checked_at: float = 0.0
    redis_address: RedisAddress | None = None
    redis_link: RedisLink | None = None
    warnings: set[str] = field(default_factory=set)
    """The warnings that have been recorded as Events."""


class Reconciler:
    """Brings a job's status and pods in line with its spec. It calls `enqueue` when a job's Redis has a new report."""

    def __init__(self, api: KubernetesApi, settings: Settings, enqueue: Callable[[JobKey], None]) -> None:
        self.caches: dict[JobKey, JobCache] = {}
        self._api = api
        self._settings = settings
        self._enqueue = enqueue

    async def reconcile(self, key: JobKey) -> float | None:
        """Makes one pass over a job. Returns the seconds until the next pass is due, or None if the job is gone."""
        document = await self._api.get(TRAINING_JOB, *key)
        if document is None or "deletionTimestamp" in document["metadata"]:
            self.forget(key)
            return None
        meta = document["metadata"]
        if key not in self.caches or self.caches[key].uid != meta["uid"]:
            self.forget(key)
            self.caches[key] = JobCache(meta["uid"])
            if status_of(document).start_time:  # The learner may have started while no operator was reading Redis.
                self.caches[key].grace_until = time.time() + 2 * UNREACHABLE_AFTER_SECONDS
        try:
            job = StoredJob.read(document)
        except JobError as error:
            status, due = await self._report_invalid_spec(key, document, error), None
        else:
            status, due = await self._supervise(key, document, job)
        if status is None:  # The job changed while we looked at it.
            return 0
        expires = expiry_time(status, document["spec"].get("ttlSecondsAfterFinished"))
        if expires is not None and time.time() >= expires and status == status_of(document):
            # The version makes sure that nobody has just raised the time to live.
            await self._api.delete(TRAINING_JOB, *key, uid=meta["uid"], resourceVersion=meta["resourceVersion"])
        waits = [max(moment - time.time(), 0) for moment in (due, expires) if moment is not None]
        return min([self._settings.resync_seconds, *waits])

    def forget(self, key: JobKey) -> None:
        """Drops what is cached about a job, and closes the connection to its Redis."""
        if (cache := self.caches.pop(key, None)) and cache.redis_link:
            cache.redis_link.close()

    async def _supervise(
        self, key: JobKey, document: Json, job: StoredJob
    ) -> tuple[ClusterStatus | None, float | None]:
        """Returns the status that was saved, or None after a conflict, and the time at which the next pass is due."""
        cache = self.caches[key]
        pods, taken_names = await self._read_pods(job)
        link = cache.redis_link
        planned = plan(
            job,
            pods,
            time.time(),
            self._settings,
            report=link.report if link else None,
            apply_error=cache.apply_error,
            redis_error=link.blocked if link else None,
            grace_until=cache.grace_until,
            taken_names=taken_names,
        )
        if not await self._save_status(key, document, planned.status):
            return None, None
        try:
            due = await self._apply(cache, planned)
        finally:
            self._update_redis_link(key, planned)
            events = events_between(job.status, planned.status)
            await record_events(self._api, document, events, occasion=document["metadata"]["resourceVersion"])
        await self._record_warnings(cache, document, [*warnings(job.model), *planned.warnings])
        return planned.status, due

    async def _read_pods(self, job: StoredJob) -> tuple[list[Pod], set[str]]:
        """Returns the job's own pods, and the names of the terminating pods of an earlier job with the same name."""
        found = await self._api.find(POD, job.namespace, label_selector=f"{labels.JOB}={job.name}")
        taken_names = {p["metadata"]["name"] for p in found if "deletionTimestamp" in p["metadata"] and not job.owns(p)}
        return [observe(pod) for pod in found if job.owns(pod)], taken_names

    async def _save_status(self, key: JobKey, document: Json, status: ClusterStatus) -> bool:
        """Returns False if the job has changed since it was read. The caller must then not act on `status`."""
        old, cache = status_of(document), self.caches[key]
        if status != old and not await self._api.replace(document | {"status": status.document()}, "status"):
            return False
        cache.phase, cache.reason = status.phase, status.reason
        cache.restarts.update(restarts_between(old, status))
        return True

    async def _apply(self, cache: JobCache, planned: Plan) -> float | None:
        """Deletes and creates what the plan says. Returns the time at which the next pass is due."""
        was_blocked, cache.apply_error = cache.apply_error is not None, None
        try:
            stopped_all = await stop_pods(self._api, planned)
            started_all = await self._start_pods(cache, planned)
            cache.blocked_passes = 0
            due = planned.wake_at if stopped_all and started_all else time.time()
        except BlockedError as error:
            cache.apply_error = error.blocked
            cache.blocked_passes += 1
            retry = time.time() + min(0.25 * 2 ** min(cache.blocked_passes, 10), MAX_RETRY_SECONDS)
            due = min(retry, planned.wake_at or retry)
        # The status should say at once that the job has become blocked, or no longer is.
        return time.time() if was_blocked != (cache.apply_error is not None) else due

    async def _start_pods(self, cache: JobCache, planned: Plan) -> bool:
        if planned.status.phase not in (Phase.PENDING, Phase.RUNNING):
            return True
        overdue = time.monotonic() - cache.dependencies_checked_at >= self._settings.resync_seconds
        if planned.start or planned.start_redis or overdue or cache.redis_address is None:
            cache.redis_address = await ensure_dependencies(self._api, planned.job, self._settings)
            cache.dependencies_checked_at = time.monotonic()
        return await start_pods(self._api, planned, self._settings)

    async def _report_invalid_spec(self, key: JobKey, document: Json, error: JobError) -> ClusterStatus | None:
        """Fails a job that has not started. A started job is left running, so that a stricter release cannot end it."""
        old, generation = status_of(document), document["metadata"]["generation"]
        status, message = old, shorten(str(error), 4 * MAX_MESSAGE_LENGTH)
        if not old.finished and old.components:
            status = old.model_copy(update={"reason": "InvalidSpec", "message": message})
            status = cast(ClusterStatus, with_conditions(status, time.time(), generation))
        elif not old.finished:
            status = cast(ClusterStatus, stop(old, Phase.FAILED, "InvalidSpec", message, time.time(), generation))
        status = status.model_copy(update={"observed_generation": generation})
        if not await self._save_status(key, document, status):
            return None
        await record_events(self._api, document, events_between(old, status))
        return status

    def _update_redis_link(self, key: JobKey, planned: Plan) -> None:
        """Connects to the job's current Redis, if it has one, and publishes how its components ended."""
        cache, job = self.caches[key], planned.job
        address = cache.redis_address if planned.status.phase in (Phase.PENDING, Phase.RUNNING) else None
        if address and not job.external_redis:
            host = planned.redis.address if planned.redis and planned.redis.started else None
            address = replace(address, host=host) if host else None
        if cache.redis_link and cache.redis_link.address != address:
            cache.redis_link.close()
            cache.redis_link = None
        if address:
            if cache.redis_link is None:
                interval = self._settings.progress_seconds
                cache.redis_link = RedisLink.open(address, job.group, interval, lambda: self._enqueue(key))
            cache.redis_link.publish(encode_exit_records(exit_records(planned.status)))

    async def _record_warnings(self, cache: JobCache, document: Json, texts: list[str]) -> None:
        new = [text for text in dict.fromkeys(texts) if text not in cache.warnings]
        new = new[: MAX_WARNINGS - len(cache.warnings)]
        cache.warnings.update(new)
        await record_events(self._api, document, [Event("JobWarning", text, warning=True) for text in new])


async def record_events(api: KubernetesApi, document: Json, events: Iterable[Event], occasion: str = "") -> None:
    """Logs Events about a job or a sweep, and creates them. One that cannot be created is only logged."""
    meta = document["metadata"]
    for event in events:
        log.info("%s/%s %s: %r", meta["namespace"], meta["name"], event.reason, event.message.partition("\n")[0])
        try:
            await api.create(event.manifest(document, time.time(), occasion))
        except ApiError as error:
            log.warning("%s/%s: an Event was not recorded: %s", meta["namespace"], meta["name"], error)
