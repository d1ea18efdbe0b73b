"""A learner's right to write in a bucket's run folder, which the next learner takes away. `fence` does it on a disk.

A file is uploaded as the learner's own draft, and then, if no later tenant has appeared, copied to its name within the
store. A new tenant announces itself first and removes the earlier drafts next. So a copy that was allowed before the
announcement either finishes before the new tenant reads anything, or finds no draft.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rollcast.errors import UnfixableError
from rollcast.storage import filenames
from rollcast.storage.bucket import Bucket
from rollcast.storage.fence import FencedError

BEAT_SECONDS = 3.0
# Long enough for a living tenant to show two beats.
WATCH_SECONDS = 8.0
_TENANTS, _DRAFTS = f"{filenames.STAGING}/tenants", f"{filenames.STAGING}/drafts"
_RELEASED = b"released"


class _Tenant(NamedTuple):
    number: int
    run: str
    incarnation: int
    nonce: str

    def __str__(self) -> str:
        return "_".join(map(str, self))


class BucketLease:
    def __init__(self, bucket: Bucket, run: str, incarnation: int) -> None:
        self._bucket, self._me = bucket, _Tenant(0, run, incarnation, os.urandom(4).hex())

    def acquire(self, pause: Callable[[float], object] = time.sleep) -> None:
        """Another job's learner keeps the folder while it lives. This job's earlier ones lose it at once."""
        earlier = [tenant for tenant in self._tenants() if tenant.nonce != self._me.nonce]
        for tenant in earlier[-1:]:
            if tenant.run == self._me.run and tenant.incarnation > self._me.incarnation:
                raise self._fenced()
            if tenant.run != self._me.run and (beat := self._beat_of(tenant)) != _RELEASED:
                pause(WATCH_SECONDS)
                if self._beat_of(tenant) not in (beat, _RELEASED):
                    raise UnfixableError(f"{self._bucket.url} is in use by another run, {tenant.run}")
        self._me = self._me._replace(number=max(earlier[-1].number + 1 if earlier else 1, self._me.number))
        self.renew()
        self.check()
        for name in self._bucket.names(_DRAFTS):
            self._bucket.remove(f"{_DRAFTS}/{name}")
        for tenant in earlier:
            self._bucket.remove(f"{_TENANTS}/{tenant}")

    def ever_taken(self) -> bool:
        return bool(self._tenants())

    def renew(self) -> None:
        self._bucket.write(f"{_TENANTS}/{self._me}", os.urandom(8).hex().encode())

    def release(self) -> None:
        """Its entry stays, to stop an earlier incarnation that has yet to start."""
        self._bucket.write(f"{_TENANTS}/{self._me}", _RELEASED)

    def check(self) -> None:
        if max(self._tenants(), default=self._me) > self._me:
            raise self._fenced()

    def write(self, name: str, data: bytes) -> None:
        draft = f"{_DRAFTS}/{self._me}"
        self._bucket.write(draft, data)
        try:
            self.check()
            self._bucket.copy(draft, name)
        except FileNotFoundError:
            self.check()
            raise
        finally:
            self._bucket.remove(draft)

    def remove(self, name: str) -> None:
        self.check()
        self._bucket.remove(name)

    def _tenants(self) -> list[_Tenant]:
        found = []
        for name in self._bucket.names(_TENANTS):
            with suppress(ValueError):
                number, run, incarnation, nonce = name.split("_")
                found.append(_Tenant(int(number), run, int(incarnation), nonce))
        return sorted(found)

    def _beat_of(self, tenant: _Tenant) -> bytes:
        try:
            return self._bucket.read(f"{_TENANTS}/{tenant}")
        except FileNotFoundError:
            return b""

    def _fenced(self) -> FencedError:
        return FencedError(f"a later learner has taken over {self._bucket.url}")
