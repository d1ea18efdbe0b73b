"""Leader election on a Lease. The `kubernetes` client's own elector sets no timeouts and never releases the Lease."""

import asyncio
import logging
import math
import secrets
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime

from rollcast_operator.api import LEASE, ApiError, KubernetesApi
from rollcast_operator.settings import Json, LeaseSettings

log = logging.getLogger(__name__)


class LeaseLostError(Exception):
    """The Lease could not be renewed in time, so another replica may be the leader by now."""


class LeaderElection:
    """One replica's part in the election: it acquires the Lease, keeps renewing it, and releases it on shutdown."""

    def __init__(self, api: KubernetesApi, lease: LeaseSettings) -> None:
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._api = api
        self._lease = lease
        self._retry_seconds = lease.seconds / 8
        self._renewed_at = -math.inf
        # Expiry is timed from when we saw the Lease change, so the replicas' clocks need not agree.
        self._last_change: tuple[str, float] = ("", 0.0)

    async def acquire(self) -> None:
        """Returns once this replica holds the Lease."""
        while not await self._try_to_acquire():
            await asyncio.sleep(self._retry_seconds)

    async def keep_renewing(self) -> None:
        """Renews the Lease until that fails for two thirds of its duration, well before another replica may take it."""
        while True:
            renewed_at = self._renewed_at
            try:
                async with asyncio.timeout(renewed_at + self._lease.seconds * 2 / 3 - time.monotonic()):
                    while self._renewed_at == renewed_at:
                        await asyncio.sleep(self._retry_seconds)
                        await self._try_to_acquire()
            except TimeoutError:
                raise LeaseLostError(f"could not renew the Lease {self._lease.name}") from None

    async def release(self) -> None:
        """Gives up the Lease if this replica holds it, so that a standby need not wait for it to expire."""
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(5):
                lease = await self._api.get(LEASE, self._lease.namespace, self._lease.name)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._api.replace(lease | {"spec": lease["spec"] | {"holderIdentity": ""}})

    async def _try_to_acquire(self) -> bool:
        started_at = time.monotonic()
        try:
            lease = await self._api.get(LEASE, self._lease.namespace, self._lease.name)
            if lease is None:
                metadata = {"namespace": self._lease.namespace, "name": self._lease.name}
                blank = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": {}}
                acquired = await self._api.create(self._held_by_us(blank))
            else:
                acquired = await self._api.replace(self._held_by_us(lease)) if self._is_available(lease) else None
        except ApiError as error:
            log.warning("the Lease cannot be read or written: %s", error)
            return False
        if acquired:
            self._renewed_at = started_at
        return acquired is not None

    def _is_available(self, lease: Json) -> bool:
        if lease["metadata"]["resourceVersion"] != self._last_change[0]:
            self._last_change = (lease["metadata"]["resourceVersion"], time.monotonic())
        expired = time.monotonic() - self._last_change[1] > lease["spec"].get("leaseDurationSeconds", 0)
        return bool(expired or lease["spec"].get("holderIdentity", "") in ("", self._identity))

    def _held_by_us(self, lease: Json) -> Json:
        spec, now = lease["spec"], datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = spec | {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        return lease | {"spec": spec | {"renewTime": now, "leaseDurationSeconds": math.ceil(self._lease.seconds)}}
