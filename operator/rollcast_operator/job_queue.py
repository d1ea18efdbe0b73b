"""The operator's table of every job's demand and every namespace's quotas. `queueing/turns.py` has the rules.

All of it is rebuilt from the jobs' statuses and pods after a restart. No method waits between reading and changing the
table, so two workers never hand out the same capacity.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

from rollcast.spec import labels
from rollcast.spec.cluster_status import QueueCause
from rollcast_operator.api import LIMIT_RANGE, PRIORITY_CLASS, QUOTA, TRAINING_JOB, ApiError, KubernetesApi
from rollcast_operator.jobs import status_of
from rollcast_operator.manifests.pods import READER_RESOURCES
from rollcast_operator.queueing.admission import Priority
from rollcast_operator.queueing.resources import PodSize, Quota, container_defaults
from rollcast_operator.queueing.turns import UNLIMITED, Demand, Limit, Quotas, Turn, foreign_usage, turns
from rollcast_operator.settings import Json, Settings
from rollcast_operator.work_queue import JobKey

UNKNOWN_JOB_SECONDS = 10
"""No quota is handed out while a job of its namespace has had no pass, for at most this long."""
SETTLE_SECONDS = 5
"""A quota's count lags behind our pods, so a rise in its use by others counts only once it has lasted this long."""
PRIORITY_CLASS_SECONDS = 60
_READER = PodSize.of({"containers": [{"resources": READER_RESOURCES}]})


class JobQueue:
    """Gives each job its turn, and calls `enqueue` for every job whose turn has changed."""

    def __init__(self, api: KubernetesApi, settings: Settings, enqueue: Callable[[JobKey], None]) -> None:
        self._api, self._settings, self._enqueue = api, settings, enqueue
        self._demands: defaultdict[str, dict[str, Demand]] = defaultdict(dict)
        self._turns: dict[JobKey, Turn] = {}
        self._short: set[JobKey] = set()
        self._unknown: dict[JobKey, float] = {}
        self._quotas: defaultdict[str, dict[str, Quota]] = defaultdict(dict)
        self._limit_ranges: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self._foreign: dict[str, dict[Limit, tuple[int, float, int]]] = {}
        """For each limit: the accepted use by others, since when it has seemed higher, and its lowest since then."""
        self._room_requests: defaultdict[str, dict[str, tuple[str, float]]] = defaultdict(dict)
        """By the uid of each object that has the annotation ROOM_WANTED: its value, and when that lapses."""
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._classes: list[Json] | None = []
        self._classes_read_at = float("-inf")
        self._loaded, self._lock = False, asyncio.Lock()

    async def load(self) -> None:
        """Reads what the watches may not have delivered yet. Only the first call does anything."""
        async with self._lock:
            if self._loaded:
                return
            namespace = self._settings.watch_namespace
            for found in await self._api.find(QUOTA, namespace):
                self._quotas[found["metadata"]["namespace"]].setdefault(found["metadata"]["name"], Quota.read(found))
            for found in await self._api.find(LIMIT_RANGE, namespace):
                self._limit_ranges[found["metadata"]["namespace"]].setdefault(found["metadata"]["name"], found)
            for job in await self._api.find(TRAINING_JOB, namespace) if any(self._quotas.values()) else ():
                if not status_of(job).finished:
                    self.expect(JobKey(job["metadata"]["namespace"], job["metadata"]["name"]))
            self._loaded = True

    def expect(self, key: JobKey) -> None:
        """Notes that a job exists, so that no later job overtakes it before its first pass."""
        if key.name not in self._demands[key.namespace]:
            self._unknown[key] = time.monotonic() + UNKNOWN_JOB_SECONDS

    def set_quota(self, document: Json, *, deleted: bool) -> None:
        namespace, name = document["metadata"]["namespace"], document["metadata"]["name"]
        self._quotas[namespace][name] = Quota.read(document)
        if deleted:
            del self._quotas[namespace][name]
        self._decide(namespace)

    def set_limit_range(self, document: Json, *, deleted: bool) -> None:
        namespace, name = document["metadata"]["namespace"], document["metadata"]["name"]
        self._limit_ranges[namespace][name] = {"spec": dict(document["spec"])}
        if deleted:
            del self._limit_ranges[namespace][name]
        for job in self._demands[namespace]:
            self._enqueue(JobKey(namespace, job))

    def set_room_request(self, meta: Json, *, deleted: bool) -> None:
        """Notes whether a user waits to start a pod that reads the claim of this job or sweep, or this claim."""
        namespace, value = meta["namespace"], None if deleted else meta.get("annotations", {}).get(labels.ROOM_WANTED)
        requests = self._room_requests[namespace]
        if value != requests.get(meta["uid"], (None,))[0]:
            requests.pop(meta["uid"], None)
            if value is not None:
                requests[meta["uid"]] = value, time.monotonic() + labels.ROOM_WANTED_SECONDS
            self._decide(namespace)

    def container_defaults(self, namespace: str) -> Json:
        """The requests and limits that the namespace gives to a container that states none."""
        return container_defaults(self._limit_ranges[namespace].values())

    async def priority(self, class_name: str | None) -> Priority | None:
        """Looks a PriorityClass up, or the cluster's default one. Returns None if the operator may not."""

        def matching() -> Json | None:
            named = (one for one in self._classes or () if one["metadata"]["name"] == class_name)
            return next(named if class_name else (one for one in self._classes or () if one.get("globalDefault")), None)

        async with self._lock:
            age = time.monotonic() - self._classes_read_at
            if age > PRIORITY_CLASS_SECONDS or (class_name and self._classes is not None and not matching()):
                try:
                    self._classes = await self._api.find(PRIORITY_CLASS, "")
                except ApiError as error:
                    if error.status != 403:
                        raise
                    self._classes = None
                self._classes_read_at = time.monotonic()
        if found := matching():
            return Priority(found.get("value", 0), found.get("preemptionPolicy") != "Never")
        return None if class_name and self._classes is None else Priority()

    def turn_for(self, demand: Demand) -> Turn:
        """Records a job's demand, and returns its turn."""
        key, demands = JobKey(*demand.key), self._demands[demand.namespace]
        was_unknown = self._unknown.pop(key, None) is not None
        if demands.get(key.name) != demand or demand.shortage or was_unknown:
            demands[key.name] = demand
            self._short |= {key} if demand.shortage else set()
            self._decide(key.namespace, asking=key)
        return self._turns.get(key, UNLIMITED)

    def forget(self, key: JobKey) -> None:
        """Drops a job that is gone."""
        self._turns.pop(key, None)
        if any([self._unknown.pop(key, None), self._demands[key.namespace].pop(key.name, None)]):
            self._decide(key.namespace)

    def _decide(self, namespace: str, asking: JobKey | None = None) -> None:
        # Without a shortage, which can concern every namespace, only a quota limits anything.
        if not (self._short or self._quotas[namespace] or namespace in self._foreign):
            return
        names = list(self._demands) if self._short else [namespace]
        demands = [demand for name in names for demand in self._demands[name].values()]
        self._short = {JobKey(*demand.key) for demand in demands if demand.shortage}
        quotas = {name: self._quotas_of(name) for name in names}
        decided = turns(demands, quotas, time.time(), self._settings.hold_seconds)
        unsure = {key.namespace for key, until in self._unknown.items() if until > time.monotonic()}
        for demand in demands:
            key = JobKey(*demand.key)
            old, new = self._turns.get(key), decided.get(key, UNLIMITED)
            if key.namespace in unsure and self._quotas[key.namespace] and demand.core:
                new = _until_known(demand, old)
                self._decide_later(key.namespace)
            self._turns[key] = new
            if new != (old or UNLIMITED) and key != asking:
                self._enqueue(key)

    def _quotas_of(self, namespace: str) -> Quotas:
        quotas, now = list(self._quotas[namespace].values()), time.monotonic()
        before = self._foreign.pop(namespace, {})
        if not quotas:
            return Quotas()
        self._foreign[namespace] = after = {}
        for limit, seen in foreign_usage(quotas, self._demands[namespace].values()).items():
            accepted, since, lowest = before.get(limit, (0, now, 0))
            if seen <= accepted:
                after[limit] = seen, now, seen
                continue
            since, lowest = (since, min(lowest, seen)) if lowest > accepted else (now, seen)
            after[limit] = (lowest, now, seen) if now - since >= SETTLE_SECONDS else (accepted, since, lowest)
            if seen > after[limit][0]:
                self._decide_later(namespace)
        if readers := [_READER for _, until in self._room_requests[namespace].values() if until > now]:
            self._decide_later(namespace)
        return Quotas(quotas, {limit: accepted for limit, (accepted, _, _) in after.items()}, readers)

    def _decide_later(self, namespace: str) -> None:
        def decide() -> None:
            del self._timers[namespace]
            self._decide(namespace)

        if namespace not in self._timers:
            self._timers[namespace] = asyncio.get_running_loop().call_later(1, decide)


def _until_known(demand: Demand, old: Turn | None) -> Turn:
    """The turn of a job while others are still unknown: it keeps what it has, and gets no more."""
    if old and bool(old.cause) != demand.admitted and old != UNLIMITED:
        return old
    if demand.admitted:
        return Turn(spare=demand.spare_placed, keeps_pending=True)
    return Turn(QueueCause.TURN, "the operator is looking at the other jobs that share its quota")
