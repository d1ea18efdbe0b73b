"""Keeps a bucket's copy of the run folder. The learner writes to its own disk, so an outage never holds up training."""

import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.storage.bucket import Bucket, UnreachableError
from rollcast.storage.bucket_lease import BEAT_SECONDS, BucketLease
from rollcast.storage.checkpoints import checkpoint_paths
from rollcast.storage.fence import Fence, FencedError
from rollcast.storage.resume_point import find_resume_point

RETRY_SECONDS = 1.0
# In the order of upload: whatever a checkpoint needs is there before it, and the policy says that the run is complete.
_KEPT = (
    *(
        f"{filenames.REPLAY}/*.safetensors",
        f"{filenames.TENSORBOARD}/events.*",
        filenames.JOB,
        filenames.METRICS,
        filenames.BEST,
    ),
    *(f"{filenames.CHECKPOINTS}/*.safetensors", filenames.CURVE, filenames.POLICY),
)

log = logging.getLogger(__name__)


class Mirror:
    def __init__(self, url: str, fence: Fence, run: str, incarnation: int, warn: Callable[[str], None]) -> None:
        self.last_error = ""
        """Why the last attempt failed, until one succeeds."""
        self._bucket, self._fence, self._warn = Bucket(url), fence, warn
        self._tenancy = BucketLease(self._bucket, run, incarnation)
        self._stored: dict[str, object] = {}
        """What the bucket has, each with the stamp of the local file that it equals, if one is known to."""
        self._asked = self._done = 0
        self._behind_since = 0.0
        self._wake, self._closed = threading.Event(), threading.Event()
        self.fenced: FencedError | None = None
        self._beater = threading.Thread(target=self._beat, name="rollcast-tenancy", daemon=True)

    def open(self, training: Training) -> None:
        """Takes the bucket's folder over, and fetches what it has beyond ours. A job that does not fit changes nothing.

        After an UnreachableError, it may be called again.
        """
        bucket, folder = self._bucket, self._fence.folder
        find_resume_point(folder, training)
        with tempfile.TemporaryDirectory(dir=self._fence.scratch) as scratch:
            names = _ours(bucket.names())
            for name in [name for name in names if name.startswith((filenames.CHECKPOINTS, filenames.POLICY))]:
                with suppress(FileNotFoundError):  # A learner that still runs has moved on.
                    bucket.download(name, Path(scratch))
            try:
                find_resume_point(Path(scratch), training)
            except UnfixableError as error:
                raise UnfixableError(f"cannot resume {bucket.url}: {error}") from None
            if names and not self._tenancy.ever_taken() and not checkpoint_paths(Path(scratch)):
                raise UnfixableError(f"{bucket.url} is not a run folder, and a run would overwrite its {names[0]}")
        self._tenancy.acquire()
        if not self._beater.is_alive():
            self._beater.start()
        names = _ours(bucket.names())
        self._stored = dict.fromkeys(names)
        ahead = _newest(names) > _newest(self._local())
        for name in names:
            if name.startswith(filenames.REPLAY) and (folder / name).exists():  # A segment's name fixes its content.
                self._stored[name] = _stamp(folder / name)
            elif ahead and name != filenames.JOB:
                with suppress(FileNotFoundError):
                    self._fence.write(name, bucket.read(name))
                    self._stored[name] = _stamp(folder / name)
        if _newest(self._local()) > _newest(names):  # The last learner did not get to upload it.
            self.request()
        threading.Thread(target=self._follow, name="rollcast-mirror", daemon=True).start()

    def request(self) -> None:
        """Brings the bucket up to date, in the background."""
        self._behind_since = time.monotonic() if self.up_to_date else self._behind_since
        self._asked += 1
        self._wake.set()

    @property
    def up_to_date(self) -> bool:
        """Whether every request has been carried out."""
        return self._done == self._asked

    @property
    def lag(self) -> float:
        """For how many seconds the bucket has been behind."""
        return 0.0 if self.up_to_date else time.monotonic() - self._behind_since

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        if self._beater.is_alive() and not self.last_error:
            self._beater.join(BEAT_SECONDS)

    def _follow(self) -> None:
        while self._wake.wait() and not self._closed.is_set():
            self._wake.clear()
            asked, began = self._asked, time.monotonic()
            try:
                self._upload()
            except FencedError as error:
                self.fenced = error
                return
            except FileNotFoundError:  # A later checkpoint has replaced it meanwhile.
                self._wake.set()
                time.sleep(RETRY_SECONDS / 10)
            except (OSError, UnfixableError) as error:  # Even a refusal can pass, as when credentials are renewed.
                if not self.last_error:
                    self._warn(f"{error}. Training goes on, and its checkpoints will follow")
                self.last_error = str(error)
                self._wake.set()
                time.sleep(RETRY_SECONDS)
            else:
                if self.last_error:
                    log.info("%s is up to date again", self._bucket.url)
                self._behind_since, self._done, self.last_error = began, asked, ""

    def _upload(self) -> None:
        names = self._local()
        for name in names:
            path = self._fence.folder / name
            if self._stored.get(name) != (stamp := _stamp(path)):
                self._stored[name] = None
                self._tenancy.write(name, path.read_bytes())
                self._stored[name] = stamp
        # Not if a save came in between: the checkpoints that were listed may need a segment that it had removed.
        if set(names) <= set(self._local()):
            for name in reversed(_ours(self._stored.keys() - names)):
                self._tenancy.remove(name)
                del self._stored[name]

    def _local(self) -> list[str]:
        """Listed from last to first, so that the segments of every checkpoint in it are in it too."""
        folder = self._fence.folder
        return _ours(str(path.relative_to(folder)) for pattern in reversed(_KEPT) for path in folder.glob(pattern))

    def _beat(self) -> None:
        while not self._closed.wait(BEAT_SECONDS):
            with suppress(UnreachableError, UnfixableError):
                self._tenancy.renew()
        with suppress(UnreachableError, UnfixableError):
            self._tenancy.release()


def _ours(names: Iterable[str]) -> list[str]:
    paths = [Path(name) for name in sorted(names)]
    return [str(p) for pattern in _KEPT for p in paths if p.match(pattern) and len(p.parts) == pattern.count("/") + 1]


def _newest(names: Iterable[str]) -> int:
    stems = [Path(name).stem for name in names if name.startswith(filenames.CHECKPOINTS)]
    return max((int(stem) for stem in stems if stem.isdecimal()), default=-1)


def _stamp(path: Path) -> object:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
