"""The jobs that need a pass. A job is in it once however many events name it, and in one worker's hands at most."""

import asyncio
from collections import Counter, deque
from typing import NamedTuple


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class WorkQueue:
    def __init__(self, per_namespace: int) -> None:
        """One namespace holds at most that many workers, so that its stalled webhook leaves some for the others."""
        self._per_namespace = per_namespace
        self._admitted: Counter[str] = Counter()
        self._held: dict[str, deque[Key]] = {}
        self._ready: asyncio.Queue[Key] = asyncio.Queue()
        self._wanted: set[Key] = set()
        self._taken: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return self._ready.qsize() + sum(map(len, self._held.values()))

    def add(self, key: Key) -> None:
        if key not in self._wanted and key not in self._taken:
            self._admit(key)
        self._wanted.add(key)

    async def take(self) -> Key:
        key = await self._ready.get()
        self._wanted.remove(key)
        self._taken.add(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return key

    def done(self, key: Key, *, again_in: float | None, rest: float = 0) -> None:
        """No pass starts within `rest` seconds, so a burst of events is served by few passes."""
        loop = asyncio.get_running_loop()
        loop.call_later(rest, self._release, key)
        self._admitted -= Counter([key.namespace])
        if held := self._held.get(key.namespace):
            self._admit(held.popleft())
            if not held:
                del self._held[key.namespace]
        if again_in is not None:
            self._timers[key] = loop.call_later(again_in, self.add, key)

    def _release(self, key: Key) -> None:
        self._taken.remove(key)
        if key in self._wanted:
            self._admit(key)

    def _admit(self, key: Key) -> None:
        if self._admitted[key.namespace] < self._per_namespace:
            self._admitted[key.namespace] += 1
            self._ready.put_nowait(key)
        else:
            self._held.setdefault(key.namespace, deque()).append(key)
