"""One pass over one job: read, plan, save the status, act.

An event only says which job to look at. What is decided rests on a fresh read, so events may be late, twice or lost.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import cast

from rollcast.lifecycle.conditions import with_conditions
from rollcast.lifecycle.reports import encode_exit_records, shorten
from rollcast.lifecycle.status import Phase
from rollcast.lifecycle.supervision import BlockedReason, exit_records, stop
from rollcast.spec import labels
from rollcast.spec.cluster_status import ClusterStatus
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast_operator import news
from rollcast_operator.controller.api import Api, ApiError
from rollcast_operator.controller.effects import RefusedError, ensure_support, start_pods, stop_pods
from rollcast_operator.controller.redis_link import PATIENCE_SECONDS, Address, RedisLink
from rollcast_operator.controller.work_queue import Key
from rollcast_operator.jobs import StoredJob, status_of
from rollcast_operator.observe import MAX_MESSAGE, observe
from rollcast_operator.plan import Plan, expiry, plan
from rollcast_operator.settings import Json, Settings

log = logging.getLogger(__name__)

MAX_WARNINGS = 20
MAX_RETRY_SECONDS = 15


@dataclass
class Memory:
    """What is known of a job between passes. Losing it loses nothing that a decision rests on."""

    uid: str
    phase: Phase = Phase.PENDING
    reason: str = "Starting"
    restarts: Counter[tuple[str, str]] = field(default_factory=Counter)
    grace_until: float = 0.0
    refusal: BlockedReason | None = None
    refusals: int = 0
    address: Address | None = None
    checked: float = 0.0
    link: RedisLink | None = None
    warnings: set[str] = field(default_factory=set)


class Reconciler:
    def __init__(self, api: Api, settings: Settings, notify: Callable[[Key], None]) -> None:
        self.memories: dict[Key, Memory] = {}
        self._api = api
        self._settings = settings
        self._notify = notify

    async def reconcile(self, key: Key) -> float | None:
        """Returns the seconds until the next pass is due, or None if the job is gone."""
        document = await self._api.get("TrainingJob", *key)
        if document is None or "deletionTimestamp" in document["metadata"]:
            self.forget(key)
            return None
        meta = document["metadata"]
        if key not in self.memories or self.memories[key].uid != meta["uid"]:
            self.forget(key)
            self.memories[key] = Memory(meta["uid"])
            if status_of(document).start_time:  # It may have started while no operator was listening.
                self.memories[key].grace_until = time.time() + 2 * PATIENCE_SECONDS
        try:
            job = StoredJob.read(document)
        except JobError as error:
            status, due = await self._refuse(key, document, error), None
        else:
            status, due = await self._supervise(key, document, job)
        if status is None:
            return 0
        expires = expiry(status, document["spec"].get("ttlSecondsAfterFinished"))
        if expires is not None and time.time() >= expires and status == status_of(document):
            # The version makes sure that nobody has just raised the time to live.
            await self._api.delete("TrainingJob", *key, uid=meta["uid"], resourceVersion=meta["resourceVersion"])
        waits = [max(moment - time.time(), 0) for moment in (due, expires) if moment is not None]
        return min([self._settings.resync_seconds, *waits])

    def forget(self, key: Key) -> None:
        if (memory := self.memories.pop(key, None)) and memory.link:
            memory.link.close()

    async def _supervise(self, key: Key, document: Json, job: StoredJob) -> tuple[ClusterStatus | None, float | None]:
        memory = self.memories[key]
        found = await self._api.find("Pod", job.namespace, labelSelector=f"{labels.JOB}={job.name}")
        pods = [observe(pod) for pod in found if job.owns(pod)]
        occupied = {p["metadata"]["name"] for p in found if "deletionTimestamp" in p["metadata"] and not job.owns(p)}
        del found
        report, unreachable = (memory.link.report, memory.link.blocked) if memory.link else (None, None)
        decided = plan(
            job,
            pods,
            time.time(),
            self._settings,
            report=report,
            refusal=memory.refusal,
            doubt=unreachable,
            grace_until=memory.grace_until,
            occupied=occupied,
        )
        if not await self._save(key, document, decided.status):
            return None, None

        before, memory.refusal = memory.refusal, None
        try:
            finished = await stop_pods(self._api, job, decided) & await self._start(memory, job, decided)
            due, memory.refusals = decided.wake_at if finished else time.time(), 0
        except RefusedError as error:
            memory.refusal, memory.refusals = error.blocked, memory.refusals + 1
            retry = time.time() + min(0.25 * 2 ** min(memory.refusals, 10), MAX_RETRY_SECONDS)
            due = min(retry, decided.wake_at or retry)
        finally:
            self._link(key, job, decided)
            await self._tell(document, news.events(job.status, decided.status), document["metadata"]["resourceVersion"])
        await self._warn(memory, document, [*warnings(job.model), *(decided.report.warnings if decided.report else ())])
        # The status is to say at once that a refusal has come or gone.
        return decided.status, time.time() if (before is None) != (memory.refusal is None) else due

    async def _start(self, memory: Memory, job: StoredJob, decided: Plan) -> bool:
        if decided.status.phase not in (Phase.PENDING, Phase.RUNNING):
            return True
        overdue = time.monotonic() - memory.checked >= self._settings.resync_seconds
        if decided.start or decided.start_redis or overdue or memory.address is None:
            memory.address = await ensure_support(self._api, job, self._settings)
            memory.checked = time.monotonic()
        return await start_pods(self._api, job, decided, self._settings)

    async def _refuse(self, key: Key, document: Json, error: JobError) -> ClusterStatus | None:
        """Fails a job that has not started. One that has is left running: a stricter version must not end it."""
        old, generation = status_of(document), document["metadata"]["generation"]
        status, message = old, shorten(str(error), 4 * MAX_MESSAGE)
        if not old.finished and old.components:
            status = old.model_copy(update={"reason": "InvalidSpec", "message": message})
            status = cast(ClusterStatus, with_conditions(status, time.time(), generation))
        elif not old.finished:
            status = cast(ClusterStatus, stop(old, Phase.FAILED, "InvalidSpec", message, time.time(), generation))
        status = status.model_copy(update={"observed_generation": generation})
        if not await self._save(key, document, status):
            return None
        await self._tell(document, news.events(old, status))
        return status

    async def _save(self, key: Key, document: Json, status: ClusterStatus) -> bool:
        """False if the job has changed since it was read. Nothing may then be done on the strength of `status`."""
        old, memory = status_of(document), self.memories[key]
        if status != old and not await self._api.update(document | {"status": status.document()}, "status"):
            return False
        memory.phase, memory.reason = status.phase, status.reason
        memory.restarts.update(news.restarts(old, status))
        return True

    def _link(self, key: Key, job: StoredJob, decided: Plan) -> None:
        memory = self.memories[key]
        address = memory.address if decided.status.phase in (Phase.PENDING, Phase.RUNNING) else None
        if address and not job.external_redis:
            host = decided.redis.address if decided.redis and decided.redis.started else None
            address = replace(address, host=host) if host else None
        if memory.link and memory.link.address != address:
            memory.link.close()
            memory.link = None
        if address:
            pace = self._settings.progress_seconds
            memory.link = memory.link or RedisLink(address, job.group, pace, lambda: self._notify(key))
            memory.link.publish(encode_exit_records(exit_records(decided.status)))

    async def _warn(self, memory: Memory, document: Json, texts: list[str]) -> None:
        fresh = [text for text in dict.fromkeys(texts) if text not in memory.warnings]
        fresh = fresh[: MAX_WARNINGS - len(memory.warnings)]
        memory.warnings.update(fresh)
        await self._tell(document, [news.Event("JobWarning", text, warning=True) for text in fresh])

    async def _tell(self, document: Json, events: Iterable[news.Event], occasion: str = "") -> None:
        meta = document["metadata"]
        for event in events:
            log.info("%s/%s %s: %r", meta["namespace"], meta["name"], event.reason, event.message.partition("\n")[0])
            try:
                await self._api.create(event.manifest(document, time.time(), occasion))
            except ApiError as error:
                log.warning("%s/%s: an Event was not recorded: %s", meta["namespace"], meta["name"], error)
