"""One pass over one job: read the job and its pods, ask the queue, plan, save the status, and then apply the plan.

A watch event only says which job to look at. Every decision rests on a fresh read of the job, and on a listing of its
pods that no event has outdated, so it does no harm if an event is late, repeated or lost.
"""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

from rollcast.lifecycle.components import Component, Role
from rollcast.lifecycle.conditions import with_conditions
from rollcast.lifecycle.reports import encode_exit_records, shorten
from rollcast.lifecycle.status import ComponentState, Phase
from rollcast.lifecycle.supervision import exit_records, stop
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus, QueueCause
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast_operator.api import TRAINING_JOB, ApiError, KubernetesApi
from rollcast_operator.apply import BlockedError, check_code, ensure_dependencies, start_pods, stop_pods
from rollcast_operator.claims import update_claim
from rollcast_operator.events import Event, events_between, restarts_between
from rollcast_operator.job_cache import JobCache, OwnedObjects
from rollcast_operator.job_queue import JobQueue
from rollcast_operator.jobs import REDIS, StoredJob, status_of
from rollcast_operator.kueue_link import KueueLink
from rollcast_operator.manifests.pods import role_specs
from rollcast_operator.observe import MAX_MESSAGE_LENGTH
from rollcast_operator.plan import Plan, expiry_time, plan
from rollcast_operator.queueing import kueue
from rollcast_operator.queueing.admission import POD_OVER_QUOTA, Grant, Priority, demand_of
from rollcast_operator.queueing.resources import PodSize
from rollcast_operator.queueing.turns import Turn
from rollcast_operator.reading import JobReader, reachable_address
from rollcast_operator.redis_link import UNREACHABLE_AFTER_SECONDS, RedisLink
from rollcast_operator.settings import Json, Settings
from rollcast_operator.work_queue import JobKey

log = logging.getLogger(__name__)

MAX_WARNINGS = 20
MAX_RETRY_SECONDS = 15
_UNKNOWN_PRIORITY = (
    "the operator may not read PriorityClasses, so the job queues with priority 0; set rbac.clusterReads"
)
_SCALED_BY_HAND = "actor.replicas={} has no effect, because the job has actor.autoscale; change its min and max instead"


class Reconciler:
    """Brings a job's status and pods in line with its spec. It calls `enqueue` when a job needs another pass."""

    def __init__(self, api: KubernetesApi, settings: Settings, enqueue: Callable[[JobKey], None]) -> None:
        self.caches: dict[JobKey, JobCache] = {}
        self.job_queue = JobQueue(api, settings, self._look_again)
        self._kueue = KueueLink(api, settings, self.objects_changed)
        self._reader = JobReader(api, self._kueue, settings)
        self._api = api
        self._settings = settings
        self._enqueue = enqueue

    async def reconcile(self, key: JobKey) -> float | None:
        """Makes one pass over a job. Returns the seconds until the next pass is due, or None if the job is gone."""
        document = await self._api.get(TRAINING_JOB, *key)
        await self.job_queue.load()
        if document is None or "deletionTimestamp" in document["metadata"]:
            self.forget(key)
            return None
        meta, old = document["metadata"], status_of(document)
        if key in self.caches and self.caches[key].uid != meta["uid"]:
            self.forget(key)
        if key not in self.caches:
            self.caches[key] = JobCache(meta["uid"])
            if old.start_time:  # The learner may have started while no operator was reading Redis.
                self.caches[key].grace_until = time.time() + 2 * UNREACHABLE_AFTER_SECONDS
        try:
            job = StoredJob.read(document, self.job_queue.container_defaults(key.namespace))
        except JobError as error:
            self.job_queue.forget(key)
            status, due = await self._report_invalid_spec(key, document, old, error), None
        else:
            status, due = await self._supervise(key, document, old, job)
        if status is None:  # The job changed while we looked at it.
            return 0
        expires = expiry_time(status, document["spec"].get("ttlSecondsAfterFinished"))
        if expires is not None and time.time() >= expires and status == old:
            # The version makes sure that nobody has just raised the time to live.
            await self._api.delete(TRAINING_JOB, *key, uid=meta["uid"], resourceVersion=meta["resourceVersion"])
        waits = [max(moment - time.time(), 0) for moment in (due, expires) if moment is not None]
        return min([self._settings.resync_seconds, *waits])

    def objects_changed(self, key: JobKey) -> None:
        """Asks for a pass over a job, one of whose pods or Workloads has changed."""
        if cache := self.caches.get(key):
            cache.drop_objects()
        self._enqueue(key)

    def forget(self, key: JobKey) -> None:
        """Drops what is cached about a job, and closes the connection to its Redis."""
        self.job_queue.forget(key)
        if (cache := self.caches.pop(key, None)) and cache.redis_link:
            cache.redis_link.close()

    def _look_again(self, key: JobKey) -> None:
        """Asks for a pass that need not list anything, because only the job's progress or its turn has changed."""
        if cache := self.caches.get(key):
            cache.may_reuse_objects = True
        self._enqueue(key)

    async def _supervise(
        self, key: JobKey, document: Json, old: ClusterStatus, job: StoredJob
    ) -> tuple[ClusterStatus | None, float | None]:
        """Returns the status that was saved, or None after a conflict, and the time at which the next pass is due."""
        cache = self.caches[key]
        earlier, objects = cache.objects, await self._reader.objects(cache, job)
        success = await self._reader.success(cache, job, objects.pods)
        problem, problem_due = await self._reader.setup_problem(job, objects.pods)
        if objects is not earlier:
            cache.priority = await self.job_queue.priority(job.priority_class_name)
        priority = cache.priority
        link, grant = cache.redis_link, self._grant(cache, job, objects, priority or Priority())
        planned = plan(
            job,
            objects.pods,
            time.time(),
            self._settings,
            report=link.report if link else None,
            apply_error=cache.apply_error,
            redis_error=link.blocked if link else None,
            grace_until=cache.grace_until,
            taken_names=objects.taken_names,
            grant=grant,
            success=success,
            setup_problem=problem,
        )
        status = _with_workload_flag(job, planned.status, objects)
        # The queue learns of the plan before any other worker can run.
        next_job = planned.job.with_status(status)
        has_new_turn = self._grant(cache, next_job, objects, grant.priority) != grant
        if job.has_own_claim and job.generation not in (1, job.status.observed_generation):
            await update_claim(self._api, planned.job, self._settings)  # Before the status says that the edit was seen.
        if not await self._save_status(key, document, old, status):
            return None, None
        try:
            prepares = labels.PREPARE_STORAGE in document["metadata"].get("annotations", {})
            due = await self._apply(cache, planned, next_job, objects, prepares_storage=prepares)
        finally:
            cache.passes += 1
            self._update_redis_link(key, planned)
            events = events_between(old, status)
            await record_events(self._api, document, events, occasion=document["metadata"]["resourceVersion"])
        texts = [*([] if job.invalid else warnings(job.model)), *([] if priority else [_UNKNOWN_PRIORITY])]
        replicas, cache.replicas = cache.replicas, document["spec"].get("actor", {}).get("replicas")
        if old.autoscale and status.autoscale and replicas not in (None, cache.replicas):
            texts.append(_SCALED_BY_HAND.format(cache.replicas))
        await self._record_warnings(cache, document, [*texts, *planned.warnings])
        if has_new_turn:
            self._look_again(key)
        kueue_due = time.time() + MAX_RETRY_SECONDS if objects.workloads is None else None
        return status, min(filter(None, [due, problem_due, kueue_due]), default=None)

    def _grant(self, cache: JobCache, job: StoredJob, objects: OwnedObjects, priority: Priority) -> Grant:
        """Tells the queue what the job has and wants, and returns what Kueue and the queue allow it."""
        refusal, barred = kueue.verdict(job, objects.workloads) if job.uses_kueue else (None, frozenset[str]())
        source = job.generation, job.container_defaults
        if cache.sizes is None or cache.sizes[0] != source:
            specs = role_specs(job, self._settings)
            cache.sizes = source, {role: PodSize.of(spec, job.container_defaults) for role, spec in specs.items()}
        # A job that cannot create its pods for a reason of its own must not keep others waiting.
        error, now = cache.apply_error, time.time()
        is_stuck = bool(error and error.reason != POD_OVER_QUOTA) and not any(
            p.takes_capacity(now) for p in objects.pods
        )
        wants_core = not refusal and not is_stuck
        demand = demand_of(job, objects.pods, cache.sizes[1], priority, now, wants_core=wants_core, barred=barred)
        cache.has_lost_turn |= is_stuck
        turn = self.job_queue.turn_for(replace(demand, admitted=False) if cache.has_lost_turn else demand)
        return Grant(Turn(QueueCause.KUEUE, refusal) if refusal else turn, priority, barred)

    async def _save_status(self, key: JobKey, document: Json, old: ClusterStatus, status: ClusterStatus) -> bool:
        """Returns False if the job has changed since it was read. The caller must then not act on `status`."""
        cache = self.caches[key]
        if status != old and not await self._api.replace(document | {"status": status.document()}, "status"):
            return False
        cache.phase, cache.reason = status.phase, status.reason
        cache.queue_cause = status.queue.cause if status.queue else None
        learner = status.components.get(Component(key.name, Role.LEARNER, 0).name)
        cache.has_learner = learner is not None and learner.state is ComponentState.RUNNING
        cache.restarts.update(restarts_between(old, status))
        return True

    async def _apply(
        self, cache: JobCache, planned: Plan, job: StoredJob, objects: OwnedObjects, *, prepares_storage: bool
    ) -> float | None:
        """Deletes and creates what the plan says. `job` has its new status. Returns when the next pass is due."""
        was_blocked, cache.apply_error = cache.apply_error is not None, None
        if planned.start or planned.start_redis or planned.delete or planned.stop_sidecars:
            cache.drop_objects()
        try:
            done = [await stop_pods(self._api, planned), await self._update_workloads(cache, job, objects)]
            if prepares_storage and planned.status.phase is Phase.SUSPENDED:
                await ensure_dependencies(self._api, planned.job, self._settings)
            done.append(await self._start_pods(cache, planned, job, objects))
            cache.blocked_passes = 0
            due = planned.wake_at if all(done) else time.time()
        except BlockedError as error:
            cache.apply_error = error.blocked
            cache.blocked_passes += 1
            retry = time.time() + min(0.25 * 2 ** min(cache.blocked_passes, 10), MAX_RETRY_SECONDS)
            due = min(retry, planned.wake_at or retry)
        # The status should say at once that the job has become blocked, or no longer is.
        return time.time() if was_blocked != (cache.apply_error is not None) else due

    async def _update_workloads(self, cache: JobCache, job: StoredJob, objects: OwnedObjects) -> bool:
        if objects.workloads is None or not (job.uses_kueue or objects.workloads):
            return True
        changes = kueue.workload_changes(job, objects.workloads, objects.pods, time.time())
        if changes == kueue.WorkloadChanges():
            return True
        cache.drop_objects()
        return await self._kueue.apply(job, changes, role_specs(job, self._settings))

    async def _start_pods(self, cache: JobCache, planned: Plan, job: StoredJob, objects: OwnedObjects) -> bool:
        if not (job.status.queue and job.status.queue.admitted):
            cache.has_lost_turn = False
            return True
        starting = [component.name for component, _ in planned.start] + [f"{job.name}-{REDIS}"] * bool(
            planned.start_redis
        )
        overdue = time.monotonic() - cache.dependencies_checked_at >= self._settings.resync_seconds
        if starting:
            await check_code(self._api, job)
        if starting or overdue or cache.redis_address is None:
            cache.redis_address = await ensure_dependencies(self._api, planned.job, self._settings)
            cache.dependencies_checked_at = time.monotonic()
        if cache.has_lost_turn:
            if self._grant(cache, job, objects, cache.priority or Priority()).turn.cause:
                return False
            cache.has_lost_turn = False
            self._grant(cache, job, objects, cache.priority or Priority())
        workloads = objects.workloads if starting and job.uses_kueue else None
        placements = await self._kueue.placements(job, workloads, starting) if workloads else {}
        return await start_pods(self._api, planned, self._settings, placements)

    async def _report_invalid_spec(
        self, key: JobKey, document: Json, old: ClusterStatus, error: JobError
    ) -> ClusterStatus | None:
        """Fails a job that has not started. A started one comes here only if not even `salvage` can read it."""
        generation = document["metadata"]["generation"]
        status, message = old, shorten(str(error), 4 * MAX_MESSAGE_LENGTH)
        if not old.finished and old.components:
            status = old.model_copy(update={"reason": "InvalidSpec", "message": message})
            status = cast(ClusterStatus, with_conditions(status, time.time(), generation))
        elif not old.finished:
            status = cast(ClusterStatus, stop(old, Phase.FAILED, "InvalidSpec", message, time.time(), generation))
        status = status.model_copy(update={"observed_generation": generation})
        if not await self._save_status(key, document, old, status):
            return None
        await record_events(self._api, document, events_between(old, status))
        return status

    def _update_redis_link(self, key: JobKey, planned: Plan) -> None:
        """Connects to the job's current Redis, if it has one, and publishes how its components ended."""
        cache, job, queue = self.caches[key], planned.job, planned.status.queue
        base = cache.redis_address if queue and queue.admitted else None
        address = reachable_address(job, base, planned.redis) if base else None
        if cache.redis_link and cache.redis_link.address != address:
            cache.redis_link.close()
            cache.redis_link = None
        if address:
            if cache.redis_link is None:
                interval = self._settings.progress_seconds
                cache.redis_link = RedisLink.open(address, job.group, interval, lambda: self._look_again(key))
            cache.redis_link.publish(encode_exit_records(exit_records(planned.status)))

    async def _record_warnings(self, cache: JobCache, document: Json, texts: list[str]) -> None:
        new = [text for text in dict.fromkeys(texts) if text not in cache.warnings]
        new = new[: MAX_WARNINGS - len(cache.warnings)]
        cache.warnings.update(new)
        await record_events(self._api, document, [Event("JobWarning", text, warning=True) for text in new])


def _with_workload_flag(job: StoredJob, status: ClusterStatus, objects: OwnedObjects) -> ClusterStatus:
    """The flag outlasts the job's queue label, so that its Workloads are found and deleted."""
    assert status.queue
    queue = status.queue.model_copy(update={"workloads": job.uses_kueue or bool(objects.workloads)})
    return status.model_copy(update={"queue": queue})


async def record_events(api: KubernetesApi, document: Json, events: Iterable[Event], occasion: str = "") -> None:
    """Logs Events about a job or a sweep, and creates them. One that cannot be created is only logged."""
    meta = document["metadata"]
    for event in events:
        log.info("%s/%s %s: %r", meta["namespace"], meta["name"], event.reason, event.message.partition("\n")[0])
        try:
            await api.create(event.manifest(document, time.time(), occasion))
        except ApiError as error:
            log.warning("%s/%s: an Event was not recorded: %s", meta["namespace"], meta["name"], error)
