"""Drives the `ProtocolEngine` with real sockets and real time.

A caller that waits reads the inbox itself, so a round trip passes through no other Python thread. While nobody waits, a
background thread reads instead, which lets the proxy of a busy program meet new peers.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from rollcast.messaging.engine import ProtocolEngine
from rollcast.messaging.errors import ClosedError, MinimalPeersError, ProtocolMismatchError, SupersededError
from rollcast.messaging.peers import PeerTable
from rollcast.messaging.settings import Settings
from rollcast.messaging.transport import Transport
from rollcast.messaging.wire import Member

TICK_MS = 25
# The thread ticks more slowly once no connection has changed for a second, because many idle proxies add up.
_IDLE_TICK_MS, _IDLE_AFTER_SECONDS = 125, 1
# A longer gap between ticks means that this process was paused, and is not held against its peers.
MAX_TICK_SECONDS = 0.5
_DRAIN_LIMIT = 10_000

T = TypeVar("T")


class IoLoop:
    """Feeds a proxy's protocol engine with packets, connection events and clock ticks."""

    def __init__(self, me: Member, settings: Settings, transport: Transport, log: logging.Logger) -> None:
        self.me = me
        self.lock = threading.RLock()
        """Guards the engine and the peer table."""
        self.table = PeerTable(
            settings.expected, settings.policy, is_job_learner=settings.is_learner, job_actors=settings.job_actors
        )
        self.engine = ProtocolEngine(me, self.table, settings.policy, transport.dial, log)
        self.closed = False
        self._policy, self._transport, self._log = settings.policy, transport, log
        self._inbox_free = threading.Condition(self.lock)
        self._reading = False
        self._waiters = 0
        self._thread = threading.Thread(target=self._run, name="rollcast-io", daemon=True)

    def start(self) -> None:
        """Starts the background thread."""
        self._thread.start()

    def check(self) -> None:
        """Raises `ClosedError` or `SupersededError` if this proxy may no longer be used."""
        if self.closed:
            raise ClosedError(f"the proxy {self.me.name} is closed")
        if self.engine.superseded:
            raise SupersededError(f"a later process has taken the name {self.me.name}")

    def check_minimal_peers(self) -> None:
        """Raises `ProtocolMismatchError` or `MinimalPeersError` if the proxy cannot get the peers that it needs."""
        if self.table.mismatch:
            raise ProtocolMismatchError(self.table.mismatch)
        if self.table.shortfall and self.table.short_for_too_long:
            raise MinimalPeersError(f"too few peers for more than {self._policy.timeout:g} s: {self.table.shortfall}")

    def wait(self, result: Callable[[], T | None], deadline: float | None) -> T | None:
        """Handles incoming packets until `result` returns something other than None, and returns that.

        `result` is called with the lock held. At the `deadline`, a time of `time.monotonic`, this returns None.
        """
        expired = mine = False
        frames = None
        try:
            while True:
                with self.lock:
                    if mine:
                        mine = False
                        self._free_inbox()
                        if frames:
                            self.engine.handle(frames)
                    self.check()
                    if (value := result()) is not None or expired:
                        return value
                    wait_ms = TICK_MS
                    if deadline is not None and (left := deadline - time.monotonic()) < TICK_MS / 1000:
                        wait_ms, expired = max(round(left * 1000), 0), left <= 0
                    if self._reading:
                        self._sleep(wait_ms / 1000)
                        continue
                    mine = self._reading = True
                frames = self._transport.receive(wait_ms)
        finally:
            if mine:
                with self.lock:
                    self._free_inbox()

    def close(self, *, failed: bool) -> None:
        """Stops the thread and closes the sockets. With `failed`, peers see a crash instead of a clean exit."""
        with self.lock:
            self.closed = True
            if self._reading:
                self._sleep(1)
        self._thread.join()
        with self.lock:
            if not failed:
                self.engine.confirm()
            self.engine.members.leave(self._policy.lifetime, goodbye=not failed)
        self._transport.close()

    def _sleep(self, seconds: float) -> None:
        self._waiters += 1
        try:
            self._inbox_free.wait(seconds)
        finally:
            self._waiters -= 1

    def _free_inbox(self) -> None:
        self._reading = False
        if self._waiters:
            self._inbox_free.notify_all()

    def _drain(self) -> None:
        """Handles the packets that have arrived, unless a caller is reading the inbox."""
        with self.lock:
            if self._reading:
                return
            self._reading = True
        try:
            for _ in range(_DRAIN_LIMIT):
                if (frames := self._transport.receive(0)) is None:
                    break
                with self.lock:
                    self.engine.handle(frames)
        finally:
            with self.lock:
                self._free_inbox()

    def _run(self) -> None:
        last = last_event = time.monotonic()
        while not self.closed:
            try:
                events = self._transport.watch(_IDLE_TICK_MS if last - last_event > _IDLE_AFTER_SECONDS else TICK_MS)
                # Before the events, so that a goodbye is seen before the closed connection that follows it.
                self._drain()
                with self.lock:
                    now = time.monotonic()
                    self.table.now += min(now - last, MAX_TICK_SECONDS)
                    last, last_event = now, now if events else last_event
                    for link, up in events:
                        self.engine.members.on_link_event(link, up=up)
                    self.engine.tick()
            except Exception:
                # Such as running out of file descriptors. The thread must go on, or no peer could join or be lost.
                self._log.exception("the proxy's background work failed, and goes on")
                time.sleep(1)
