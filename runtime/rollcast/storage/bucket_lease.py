"""Fencing for a run folder in a bucket: once a new learner has the lease, no earlier one can change the folder.

A file is uploaded as the holder's own draft. Then, if no later holder has appeared, it is copied to its real name
within the store. A new holder announces itself first and removes the earlier drafts next. So a copy that was allowed
before the announcement either finishes before the new holder reads anything, or finds no draft.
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

RENEW_SECONDS = 3.0
# Long enough for a holder that is alive to renew its lease twice.
WATCH_SECONDS = 8.0
_HOLDERS, _DRAFTS = f"{filenames.STAGING}/tenants", f"{filenames.STAGING}/drafts"
_RELEASED = b"released"


class _Holder(NamedTuple):
    """A learner that has acquired the lease. Its string is its object's name, and the greatest one holds it now."""

    number: int
    run: str
    incarnation: int
    nonce: str

    def __str__(self) -> str:
        return "_".join(map(str, self))


class BucketLease:
    """One learner's right to write in a bucket's run folder. It does for a bucket what `Fence` does for a disk."""

    def __init__(self, bucket: Bucket, run: str, incarnation: int) -> None:
        self._bucket, self._me = bucket, _Holder(0, run, incarnation, os.urandom(4).hex())

    def acquire(self, pause: Callable[[float], object] = time.sleep) -> None:
        """Takes the lease over. An earlier learner of this job loses it at once.

        Another job's learner keeps it for as long as it renews it, and then this raises UnfixableError. It raises
        FencedError if a later incarnation of this job has the lease.
        """
        earlier = [holder for holder in self._holders() if holder.nonce != self._me.nonce]
        for holder in earlier[-1:]:
            if holder.run == self._me.run and holder.incarnation > self._me.incarnation:
                raise self._fenced_error()
            if holder.run != self._me.run and (heartbeat := self._read_heartbeat(holder)) != _RELEASED:
                pause(WATCH_SECONDS)
                if self._read_heartbeat(holder) not in (heartbeat, _RELEASED):
                    raise UnfixableError(f"{self._bucket.url} is in use by another run, {holder.run}")
        self._me = self._me._replace(number=max(earlier[-1].number + 1 if earlier else 1, self._me.number))
        self.renew()
        self.check()
        for name in self._bucket.names(_DRAFTS):
            self._bucket.remove(f"{_DRAFTS}/{name}")
        for holder in earlier:
            self._bucket.remove(f"{_HOLDERS}/{holder}")

    def ever_acquired(self) -> bool:
        """Returns whether any learner has ever had the lease, which shows that this is a run folder."""
        return bool(self._holders())

    def renew(self) -> None:
        """Writes a new heartbeat, to show other jobs that this learner is alive."""
        self._bucket.write(f"{_HOLDERS}/{self._me}", os.urandom(8).hex().encode())

    def release(self) -> None:
        """Lets another job in without a wait. The entry stays, to stop an earlier incarnation that starts late."""
        self._bucket.write(f"{_HOLDERS}/{self._me}", _RELEASED)

    def check(self) -> None:
        """Raises FencedError if a later learner has acquired the lease."""
        if max(self._holders(), default=self._me) > self._me:
            raise self._fenced_error()

    def write(self, name: str, data: bytes) -> None:
        """Uploads a file, or raises FencedError if a later learner has the lease."""
        draft = f"{_DRAFTS}/{self._me}_{os.urandom(4).hex()}"  # Some stores take one write a second to a key.
        self._bucket.write(draft, data)
        try:
            self.check()
            self._bucket.copy(draft, name, len(data))
        except OSError:  # Stores differ in how they say that the draft is gone.
            self.check()
            raise
        finally:
            self._bucket.remove(draft)

    def add(self, name: str, data: bytes) -> None:
        """Uploads a file whose name no other learner will use. It needs no draft, because it can replace nothing."""
        self.check()
        self._bucket.write(name, data)

    def remove(self, name: str) -> None:
        """Removes a file, or raises FencedError if a later learner has the lease."""
        self.check()
        self._bucket.remove(name)

    def _holders(self) -> list[_Holder]:
        found = []
        for name in self._bucket.names(_HOLDERS):
            with suppress(ValueError):
                number, run, incarnation, nonce = name.split("_")
                found.append(_Holder(int(number), run, int(incarnation), nonce))
        return sorted(found)

    def _read_heartbeat(self, holder: _Holder) -> bytes:
        try:
            return self._bucket.read(f"{_HOLDERS}/{holder}")
        except FileNotFoundError:
            return b""

    def _fenced_error(self) -> FencedError:
        return FencedError(f"a later learner has taken over {self._bucket.url}")
