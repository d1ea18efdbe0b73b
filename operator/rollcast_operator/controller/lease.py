"""Leader election on a Lease. The client's own elector sets no timeouts and never lets go of it."""

import asyncio
import logging
import math
import secrets
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime

from rollcast_operator.controller.api import Api, ApiError
from rollcast_operator.settings import Json, Lease

log = logging.getLogger(__name__)


class LeaseLostError(Exception):
    """Another replica may lead by now."""


class Election:
    def __init__(self, api: Api, lease: Lease) -> None:
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._api = api
        self._lease = lease
        self._pause = lease.seconds / 8
        self._renewed = -math.inf
        # Expiry is timed from when we saw the Lease change, so the replicas' clocks need not agree.
        self._seen: tuple[str, float] = ("", 0.0)

    async def win(self) -> None:
        while not await self._attempt():
            await asyncio.sleep(self._pause)

    async def hold(self) -> None:
        """Renews until that fails. It gives up a third of the Lease's time before another replica may take it."""
        while True:
            renewed = self._renewed
            try:
                async with asyncio.timeout(renewed + self._lease.seconds * 2 / 3 - time.monotonic()):
                    while self._renewed == renewed:
                        await asyncio.sleep(self._pause)
                        await self._attempt()
            except TimeoutError:
                raise LeaseLostError(f"could not renew the Lease {self._lease.name}") from None

    async def resign(self) -> None:
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(5):
                lease = await self._api.get("Lease", self._lease.namespace, self._lease.name)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._api.update(lease | {"spec": lease["spec"] | {"holderIdentity": ""}})

    async def _attempt(self) -> bool:
        began = time.monotonic()
        try:
            lease = await self._api.get("Lease", self._lease.namespace, self._lease.name)
            if lease is None:
                metadata = {"namespace": self._lease.namespace, "name": self._lease.name}
                blank = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": {}}
                won = await self._api.create(self._claimed(blank))
            else:
                won = await self._api.update(self._claimed(lease)) if self._open_to_us(lease) else None
        except ApiError as error:
            log.warning("the Lease cannot be read or written: %s", error)
            return False
        if won:
            self._renewed = began
        return won is not None

    def _open_to_us(self, lease: Json) -> bool:
        if lease["metadata"]["resourceVersion"] != self._seen[0]:
            self._seen = (lease["metadata"]["resourceVersion"], time.monotonic())
        expired = time.monotonic() - self._seen[1] > lease["spec"].get("leaseDurationSeconds", 0)
        return bool(expired or lease["spec"].get("holderIdentity", "") in ("", self._identity))

    def _claimed(self, lease: Json) -> Json:
        spec, now = lease["spec"], datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = spec | {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        return lease | {"spec": spec | {"renewTime": now, "leaseDurationSeconds": math.ceil(self._lease.seconds)}}
