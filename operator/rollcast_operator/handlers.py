"""The kopf handlers. A change to a TrainingJob or to one of its pods puts the job on the work queue.

The workers in `service.py` take jobs from the queue and call `Reconciler.reconcile`, which does all the work. A
TrainingSweep has a queue and a reconciler of its own, and its trials are TrainingJobs like any other.

These are event handlers, not kopf's change handlers (`on.create`, `on.update`, `on.delete`) or timers. Those would add
finalizers and annotations to every job, run beside the handlers of the job's pods, and save the status only after they
return and without a version check. A restart must be saved before its pod is created, or it could be counted twice.
"""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

import kopf

from rollcast.spec import labels
from rollcast_operator.api import KubernetesApi
from rollcast_operator.health import WatchHealth
from rollcast_operator.manifests.dependencies import CLAIM_TTL
from rollcast_operator.reconciler import Reconciler
from rollcast_operator.settings import Settings
from rollcast_operator.work_queue import JobKey, WorkQueue

JOBS = ("rollcast.dev", "v1alpha1", "trainingjobs")
SWEEPS = ("rollcast.dev", "v1alpha1", "trainingsweeps")
PODS = ("", "v1", "pods")
CLAIMS = ("", "v1", "persistentvolumeclaims")
QUOTAS = ("", "v1", "resourcequotas")
LIMIT_RANGES = ("", "v1", "limitranges")


@dataclass
class Memo:
    """What kopf passes to each handler as `memo`. Every watched object gets its own shallow copy."""

    settings: Settings
    api: KubernetesApi
    queue: WorkQueue
    sweep_queue: WorkQueue
    claim_queue: WorkQueue
    reconciler: Reconciler
    health: WatchHealth
    stopping: asyncio.Event
    queued_version: object = None
    """In the copy of a job or a sweep, the generation, labels and annotations that were last put on the queue."""
    reported_state: object = None
    """In the copy of a job, the phase and the reason for which its sweep and its claim were last put on the queue."""


class _NoDiffBase(kopf.DiffBaseStorage):
    """Only change handlers compare an object with its last state, but kopf would copy it for that at every event."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        pass


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, memo: Memo, **_: Any) -> None:
    """Limits kopf to watching, and has the API server send only the pods of TrainingJobs."""
    settings.scanning.disabled = True  # Scanning needs the right to list CRDs and namespaces.
    settings.posting.enabled = False  # The reconciler records its own Events.
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.watching.label_selectors[PODS] = labels.JOB_UID
    settings.watching.label_selectors[CLAIMS] = labels.JOB_UID
    settings.watching.chunk_size = 500
    # The server ends each watch this often, so a watch that has not been reopened lately is known to be dead.
    settings.watching.server_timeout = max(memo.settings.watch_timeout_seconds // 3, 1)
    settings.watching.inactivity_timeout = settings.watching.server_timeout * 1.5
    settings.queueing.idle_timeout = 0.5


@kopf.on.login()
async def login(memo: Memo, **_: Any) -> kopf.AiohttpSession:
    """Gives kopf the API client's credentials, in a session that tells the probes whenever a watch is opened."""
    session = memo.api.open_session(memo.health.record_watch)
    return kopf.AiohttpSession(server=memo.api.server, aiohttp_session=session)


@kopf.on.event(*JOBS)
async def on_job_event(event: kopf.RawEvent, memo: Memo, **_: Any) -> None:
    """Queues a job that was created, edited or deleted. A change of its phase also queues its sweep and its claim."""
    job: Any = event["object"]
    namespace, status, is_deleted = job["metadata"]["namespace"], job.get("status", {}), event["type"] == "DELETED"
    if not status and not is_deleted:
        memo.reconciler.job_queue.expect(JobKey(namespace, job["metadata"]["name"]))
    _queue_if_edited(event, memo, memo.queue)
    _note_room_request(event, memo)
    if (state := is_deleted or [status.get(name) for name in ("phase", "reason")]) != memo.reported_state:
        memo.reported_state = state
        if sweep := job["metadata"].get("labels", {}).get(labels.SWEEP):
            memo.sweep_queue.add(JobKey(namespace, sweep))
        # A job that is retried, or that begins to use an earlier job's claim, starts its time to live again.
        is_reusing = "claimName" in job["spec"].get("storage", {}) or labels.RETRY in job["metadata"].get(
            "annotations", {}
        )
        if "storage" in status and (is_deleted or is_reusing or "completionTime" in status):
            memo.claim_queue.add(JobKey(namespace, status["storage"]["claimName"]))


@kopf.on.event(*SWEEPS)
async def on_sweep_event(event: kopf.RawEvent, memo: Memo, **_: Any) -> None:
    """Queues a sweep that was created, edited or deleted."""
    _queue_if_edited(event, memo, memo.sweep_queue)
    _note_room_request(event, memo)


def _note_room_request(event: kopf.RawEvent, memo: Memo) -> None:
    memo.reconciler.job_queue.set_room_request(dict(event["object"]["metadata"]), deleted=event["type"] == "DELETED")


def _queue_if_edited(event: kopf.RawEvent, memo: Memo, queue: WorkQueue) -> None:
    meta: Any = event["object"]["metadata"]  # kopf's type for it lacks `generation`.
    # An event that leaves the generation unchanged is usually the echo of the operator's own status write.
    version = [meta.get(name) for name in ("generation", "labels", "annotations")]
    if event["type"] == "DELETED" or version != memo.queued_version:
        memo.queued_version = version
        queue.add(JobKey(meta["namespace"], meta["name"]))


@kopf.on.event(*PODS)
async def on_pod_event(meta: kopf.Meta, memo: Memo, **_: Any) -> None:
    """Queues the job that owns a pod which has changed in any way."""
    for owner in meta.get("ownerReferences", ()):
        if owner["kind"] == "TrainingJob" and owner["name"] == meta["labels"].get(labels.JOB):
            memo.reconciler.objects_changed(JobKey(meta["namespace"], owner["name"]))


@kopf.on.event(*CLAIMS)
async def on_claim_event(event: kopf.RawEvent, meta: kopf.Meta, memo: Memo, **_: Any) -> None:
    """Queues a claim that has a time to live, or is being deleted."""
    _note_room_request(event, memo)
    if "deletionTimestamp" in meta or CLAIM_TTL in meta.get("annotations", {}):
        memo.claim_queue.add(JobKey(meta["namespace"], meta["name"]))


@kopf.on.event(*QUOTAS)
async def on_quota_event(event: kopf.RawEvent, memo: Memo, **_: Any) -> None:
    """Tells the queue of jobs what a quota allows, and how much of it is used."""
    memo.reconciler.job_queue.set_quota(dict(event["object"]), deleted=event["type"] == "DELETED")


@kopf.on.event(*LIMIT_RANGES)
async def on_limit_range_event(event: kopf.RawEvent, memo: Memo, **_: Any) -> None:
    """Tells the queue of jobs which requests and limits a namespace gives its pods."""
    memo.reconciler.job_queue.set_limit_range(dict(event["object"]), deleted=event["type"] == "DELETED")


@kopf.on.cleanup()
async def shut_down(memo: Memo, **_: Any) -> None:
    """Tells the service to stop its workers and release the Lease, after SIGTERM or SIGINT."""
    memo.stopping.set()


async def run_kopf(memo: Memo) -> None:
    """Runs the handlers above until the process gets SIGTERM or SIGINT, or a watch fails for good."""
    logging.getLogger("kopf").setLevel(logging.WARNING)
    namespace = memo.settings.watch_namespace
    # Standalone, because kopf's peering is not leader election. `lease.py` does that.
    await kopf.operator(
        memo=memo, standalone=True, clusterwide=not namespace, namespaces=[namespace] if namespace else []
    )
