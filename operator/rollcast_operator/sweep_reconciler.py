"""One pass over one sweep: read it and its running trials' jobs, plan, save the status, and then apply the plan."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rollcast.lifecycle.conditions import conditions_of
from rollcast.lifecycle.reports import shorten
from rollcast.lifecycle.status import Phase, timestamp
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec import labels
from rollcast.spec.problems import JobError
from rollcast.spec.sweep import TrainingSweep
from rollcast.spec.sweep_status import SweepStatus, TrialPhase
from rollcast.sweeps.validation import parse_sweep, sweep_warnings
from rollcast_operator.api import TRAINING_JOB, TRAINING_SWEEP, Kind, KubernetesApi
from rollcast_operator.apply import BlockedError, create, name_taken
from rollcast_operator.events import MAX_EXIT_EVENTS, NORMAL_REASONS, Event
from rollcast_operator.observe import MAX_MESSAGE_LENGTH
from rollcast_operator.reconciler import MAX_RETRY_SECONDS, record_events
from rollcast_operator.settings import Json, Settings
from rollcast_operator.sweep_plan import StoredSweep, SweepPlan, plan_sweep
from rollcast_operator.work_queue import JobKey


@dataclass
class SweepCache:
    """What the operator remembers about one generation of a sweep. All of it may be lost."""

    version: tuple[str, int]
    """The sweep's uid and generation."""
    model: TrainingSweep | None = None
    blocked: BlockedReason | None = None
    """Why the last pass could not create something."""
    phase: Phase = Phase.PENDING
    trials: Counter[TrialPhase] = field(default_factory=Counter)
    best_score: float | None = None


class SweepReconciler:
    """Brings a sweep's status and jobs in line with its spec."""

    def __init__(self, api: KubernetesApi, settings: Settings) -> None:
        self.caches: dict[JobKey, SweepCache] = {}
        self._api, self._settings = api, settings

    async def reconcile(self, key: JobKey) -> float | None:
        """Makes one pass over a sweep. Returns the seconds until the next pass is due, or None if none is."""
        document = await self._api.get(TRAINING_SWEEP, *key)
        if document is None or "deletionTimestamp" in document["metadata"]:
            self.caches.pop(key, None)
            return None
        meta, old = document["metadata"], SweepStatus.model_validate(document.get("status", {}))
        if key not in self.caches or self.caches[key].version != (meta["uid"], meta["generation"]):
            self.caches[key] = SweepCache((meta["uid"], meta["generation"]))
        cache = self.caches[key]
        planned = await self._plan(document, old, cache)
        if (status := planned.status) != old:
            if not await self._api.replace(document | {"status": status.document()}, "status"):
                return 0
            await record_events(self._api, document, _events_between(old, status), meta["resourceVersion"])
        cache.phase, cache.trials = status.phase, Counter(trial.phase for trial in status.trials)
        cache.best_score = status.best.mean_score if status.best else None
        was_blocked, cache.blocked = cache.blocked, None
        try:
            await self._apply(planned, meta)
        except BlockedError as error:
            cache.blocked = error.blocked
        if bool(was_blocked) != bool(cache.blocked):  # The status should say so at once.
            return 0
        return None if status.finished else MAX_RETRY_SECONDS if cache.blocked else self._settings.resync_seconds

    async def _plan(self, document: Json, old: SweepStatus, cache: SweepCache) -> SweepPlan:
        meta = document["metadata"]
        if old.finished:
            return SweepPlan(_observed(old, meta["generation"]))
        # Checking every value, and asking Optuna, take too long for the event loop.
        if cache.model is None:
            try:
                cache.model = await asyncio.to_thread(parse_sweep, document | {"metadata": {"name": meta["name"]}})
            except JobError as error:
                return SweepPlan(_observed(_invalid(old, error), meta["generation"]))
            warnings = await asyncio.to_thread(sweep_warnings, cache.model)
            await record_events(self._api, document, [Event("JobWarning", text, warning=True) for text in warnings])
        sweep, jobs = StoredSweep(cache.model, old, meta), dict[int, Json]()
        for index, trial in enumerate(old.trials):
            if trial.phase is TrialPhase.RUNNING:
                job = await self._api.get(TRAINING_JOB, meta["namespace"], sweep.job_name(index, trial.launches))
                jobs |= {index: job} if job and _belongs_to(job, meta) else {}
        return await asyncio.to_thread(plan_sweep, sweep, jobs, time.time(), self._settings, cache.blocked)

    async def _apply(self, planned: SweepPlan, meta: Json) -> None:
        api, namespace = self._api, meta["namespace"]
        for job in planned.toggle:
            changes = {"spec": {"suspend": not job["spec"].get("suspend")}}
            await api.patch(TRAINING_JOB, namespace, job["metadata"]["name"], job["metadata"]["uid"], changes)
        if planned.create and (claim := planned.claim):
            name = claim["metadata"]["name"]
            if (found := await api.get(Kind.of(claim), namespace, name)) is None:
                if any(trial.steps for trial in planned.status.trials):
                    raise BlockedError("ClaimLost", f"the claim {name}, with the trials' checkpoints, was deleted")
                found = await create(api, claim)
            if found is None or not _belongs_to(found, meta):
                raise name_taken(claim)
        for job, previous in planned.create:
            if await create(api, job) is None:
                raise name_taken(job)
            if (
                previous
                and (earlier := await api.get(TRAINING_JOB, namespace, previous))
                and _belongs_to(earlier, meta)
            ):
                await api.delete(TRAINING_JOB, namespace, previous, uid=earlier["metadata"]["uid"])


def _belongs_to(item: Json, sweep_metadata: Json) -> bool:
    return bool(item["metadata"].get("labels", {}).get(labels.SWEEP_UID) == sweep_metadata["uid"])


def _invalid(old: SweepStatus, error: JobError) -> SweepStatus:
    """A sweep that has not started fails. A started one waits for its spec to be mended."""
    fields = {"reason": "InvalidSpec", "message": shorten(str(error), 4 * MAX_MESSAGE_LENGTH)}
    ended = {} if old.trials else {"phase": Phase.FAILED, "completion_time": timestamp(time.time())}
    return old.model_copy(update=fields | ended)


def _observed(status: SweepStatus, generation: int) -> SweepStatus:
    conditions = conditions_of(status, time.time(), generation)
    return status.model_copy(update={"observed_generation": generation, "conditions": conditions})


def _events_between(old: SweepStatus, new: SweepStatus) -> Iterator[Event]:
    known = {trial.name for trial in old.trials if trial.phase is TrialPhase.FAILED}
    failed = [trial for trial in new.trials if trial.phase is TrialPhase.FAILED and trial.name not in known]
    for trial in failed[:MAX_EXIT_EVENTS]:
        yield Event("TrialFailed", f"{trial.name} failed: {trial.message}", warning=True)
    if old.reproducible and not new.reproducible:
        yield Event("NotReproducible", new.reproducible_reason or "", warning=True)
    if (old.phase, old.reason) != (new.phase, new.reason):
        yield Event(new.reason, new.message or f"the sweep is {new.phase.lower()}", new.reason not in NORMAL_REASONS)
