"""The queue of jobs that need a pass, between kopf's handlers and the workers."""

import asyncio
from collections import Counter, deque
from typing import NamedTuple


class JobKey(NamedTuple):
    """The namespace and name of a TrainingJob, or in the queue of sweeps those of a TrainingSweep."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class WorkQueue:
    """A queue that holds a job once however often it is added, and gives it to only one worker at a time.

    At most `per_namespace` workers serve one namespace, so that a stalled admission webhook there leaves some workers
    for the other namespaces.
    """

    def __init__(self, per_namespace: int) -> None:
        self._per_namespace = per_namespace
        self._admitted: Counter[str] = Counter()  # Jobs that are ready or with a worker, by namespace.
        self._deferred: dict[str, deque[JobKey]] = {}  # Jobs that wait because their namespace is at its limit.
        self._ready: asyncio.Queue[JobKey] = asyncio.Queue()
        self._dirty: set[JobKey] = set()  # Jobs that were added since their last pass began.
        self._processing: set[JobKey] = set()
        self._timers: dict[JobKey, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return self._ready.qsize() + sum(map(len, self._deferred.values()))

    def add(self, key: JobKey) -> None:
        """Asks for a pass over a job. If one is under way, another follows it."""
        if key not in self._dirty and key not in self._processing:
            self._admit(key)
        self._dirty.add(key)

    async def take(self) -> JobKey:
        """Waits for a job that needs a pass. The worker must call `done` afterwards."""
        key = await self._ready.get()
        self._dirty.remove(key)
        self._processing.add(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return key

    def done(self, key: JobKey, *, requeue_after: float | None, cooldown: float = 0) -> None:
        """Ends a pass, and schedules the next one in `requeue_after` seconds.

        No pass over this job starts within `cooldown` seconds, so a burst of events is served by few passes.
        """
        loop = asyncio.get_running_loop()
        loop.call_later(cooldown, self._release, key)
        self._admitted -= Counter([key.namespace])
        if deferred := self._deferred.get(key.namespace):
            self._admit(deferred.popleft())
            if not deferred:
                del self._deferred[key.namespace]
        if requeue_after is not None:
            self._timers[key] = loop.call_later(requeue_after, self.add, key)

    def _release(self, key: JobKey) -> None:
        self._processing.remove(key)
        if key in self._dirty:
            self._admit(key)

    def _admit(self, key: JobKey) -> None:
        if self._admitted[key.namespace] < self._per_namespace:
            self._admitted[key.namespace] += 1
            self._ready.put_nowait(key)
        else:
            self._deferred.setdefault(key.namespace, deque()).append(key)
