"""Reads, watches and changes Kueue's objects. `queueing/kueue.py` has the rules."""

import asyncio
import logging
from collections.abc import Callable, Collection
from functools import partial

from rollcast.spec import labels
from rollcast_operator.api import ApiError, Kind, KubernetesApi
from rollcast_operator.apply import BlockedError, create, in_batches
from rollcast_operator.jobs import StoredJob
from rollcast_operator.queueing import kueue
from rollcast_operator.settings import Json, Settings
from rollcast_operator.work_queue import JobKey

WORKLOAD, FLAVOR, PRIORITY_CLASS = (
    Kind(kueue.API_VERSION, name) for name in ("Workload", "ResourceFlavor", "WorkloadPriorityClass")
)
_REWATCH_SECONDS = 2

log = logging.getLogger(__name__)


class KueueLink:
    """The operator's access to Kueue. It calls `on_change` for the job of each Workload that changes."""

    def __init__(self, api: KubernetesApi, settings: Settings, on_change: Callable[[JobKey], None]) -> None:
        self._api, self._settings, self._on_change = api, settings, on_change
        self._watch: asyncio.Task[None] | None = None

    async def workloads(self, job: StoredJob) -> dict[str, Json]:
        """Returns the job's Workloads by name. Raises NotServedError if Kueue is not installed."""
        found = await self._api.find(WORKLOAD, job.namespace, label_selector=f"{labels.JOB_UID}={job.uid}")
        # kopf looks for resources only as it starts, and Kueue may be installed later.
        self._watch = self._watch or asyncio.create_task(self._keep_watching())
        return {one["metadata"]["name"]: one for one in found if job.owns(one)}

    async def placements(
        self, job: StoredJob, workloads: dict[str, Json], starting: Collection[str]
    ) -> dict[str, Json]:
        """Returns what Kueue adds to the pod of each component in `starting`."""
        flavors, placements = dict[str, Json](), dict[str, Json]()
        for wanted in kueue.wanted_workloads(job):
            for name in wanted.roles.keys() & starting if wanted.name in workloads else ():
                for flavor in kueue.flavor_names(workloads[wanted.name]) - flavors.keys():
                    flavors[flavor] = await self._read(FLAVOR, flavor)
                placements[name] = kueue.placement(workloads[wanted.name], wanted.roles[name], flavors)
        return placements

    async def apply(self, job: StoredJob, changes: kueue.WorkloadChanges, specs: dict[str, Json]) -> bool:
        """Makes the changes. One that meets a newer Workload is dropped, since that brings another pass."""
        api, doomed = self._api, [one["metadata"] for one in changes.delete]
        priority = job.status.queue.priority if job.status.queue else 0
        if changes.create and (name := job.labels.get(labels.KUEUE_PRIORITY_CLASS)):
            priority = (await self._read(PRIORITY_CLASS, name))["value"]
        return await in_batches(
            [
                *(partial(api.delete, WORKLOAD, meta["namespace"], meta["name"], uid=meta["uid"]) for meta in doomed),
                *(partial(api.replace, one, "status") for one in changes.update_status),
                *(partial(create, api, kueue.manifest(job, one, specs, priority)) for one in changes.create),
            ]
        )

    async def _read(self, kind: Kind, name: str) -> Json:
        try:
            found = await self._api.get(kind, "", name)
        except ApiError as error:
            if error.status != 403:
                raise
            raise BlockedError("Forbidden", f"{error}; set the chart's rbac.clusterReads") from None
        if found is None:
            raise BlockedError("Invalid", f"there is no {kind.name} {name}")
        return found

    async def _keep_watching(self) -> None:
        versions: dict[str, str] = {}
        seconds = max(self._settings.watch_timeout_seconds // 3, 1)
        while True:
            # Each watch begins with every Workload that exists, and most of those have not changed.
            earlier, versions = versions, {}
            try:
                async for event in self._api.watch(WORKLOAD, self._settings.watch_namespace, labels.JOB, seconds):
                    meta = event["object"]["metadata"]
                    versions[meta["uid"]] = meta["resourceVersion"]
                    if earlier.get(meta["uid"]) != meta["resourceVersion"]:
                        self._on_change(JobKey(meta["namespace"], meta["labels"][labels.JOB]))
            except ApiError as error:
                log.warning("Workloads cannot be watched: %s", error)
                await asyncio.sleep(_REWATCH_SECONDS)
