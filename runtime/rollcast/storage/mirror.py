"""Keeps a copy of the run folder in a bucket. The learner writes to its own disk, so an outage never stalls it."""

import logging
import os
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
from rollcast.storage.bucket_lease import RENEW_SECONDS, BucketLease
from rollcast.storage.checkpoints import checkpoint_paths, newest_checkpoint
from rollcast.storage.fence import Fence, FencedError
from rollcast.storage.increments import Uploaded
from rollcast.storage.resume_point import find_resume_point

RETRY_SECONDS = 1.0
# Files are uploaded in this order. Whatever a checkpoint needs arrives before it, and the policy comes last because it
# marks the run as complete.
_MIRRORED = (
    *(f"{filenames.REPLAY}/*.safetensors", *filenames.ROW_FILES, f"{filenames.INCREMENTS}/*"),
    *(f"{filenames.CHECKPOINTS}/*.safetensors", filenames.JOB, filenames.BEST, f"{filenames.TENSORBOARD}/events.*"),
    *(filenames.TRACKING_ID, filenames.PROVENANCE, filenames.CURVE, filenames.EARLIER_POLICY, filenames.POLICY),
)

log = logging.getLogger(__name__)


class Mirror:
    """Uploads a run folder to a bucket from a background thread, retrying until it succeeds. Call `open` first."""

    def __init__(self, url: str, fence: Fence, run: str, incarnation: int, warn: Callable[[str], None]) -> None:
        self.last_error = ""
        """Why the last upload failed. It is empty once one succeeds."""
        self._bucket, self._fence, self._warn = Bucket(url), fence, warn
        self._lease = BucketLease(self._bucket, run, incarnation)
        self._stored: dict[str, object] = {}
        """The files in the bucket, each with the signature of the local file that it equals, or None if unknown."""
        self._growing: dict[str, Uploaded] = {}
        self._final = False
        self._requested = self._completed = 0
        self._behind_since = 0.0
        self._wake, self._closed = threading.Event(), threading.Event()
        self.fenced: FencedError | None = None
        """The error to raise once a later learner has taken the bucket over. No upload follows it."""
        self._renewer = threading.Thread(target=self._renew_loop, name="rollcast-lease", daemon=True)

    def open(self, training: Training) -> None:
        """Acquires the bucket's lease, downloads its files if it is ahead of the disk, and starts uploading.

        If the job does not fit the run in the bucket, it raises UnfixableError and changes nothing. After an
        UnreachableError it may be called again.
        """
        bucket, folder = self._bucket, self._fence.folder
        find_resume_point(folder, training)
        with tempfile.TemporaryDirectory(dir=self._fence.scratch) as scratch:
            before = bucket.versions()
            self._refuse_other_run(_mirrored_names(before), Path(scratch), training)
            self._lease.acquire()
            if not self._renewer.is_alive():
                self._renewer.start()
            versions = bucket.versions()
            names = _mirrored_names(versions)
            self._stored = dict.fromkeys(names)
            bucket_is_ahead = _newest_step(names) > _newest_step(self._local_names())
            for name in names:
                # A replay segment's name fixes its content, so a local one need not be downloaded.
                if name.startswith(filenames.REPLAY) and (folder / name).exists():
                    self._stored[name] = _signature(folder / name)
                elif bucket_is_ahead and not name.startswith((filenames.JOB, filenames.INCREMENTS)):
                    earlier = Path(scratch, name)
                    self._fetch(name, earlier if earlier.exists() and before[name] == versions[name] else None)
        if _newest_step(self._local_names()) > _newest_step(names):  # The last learner did not upload it.
            self.request()
        threading.Thread(target=self._upload_loop, name="rollcast-mirror", daemon=True).start()

    def _refuse_other_run(self, names: list[str], scratch: Path, training: Training) -> None:
        """Downloads the newest intact checkpoint into `scratch`, and raises UnfixableError if the job does not fit."""
        bucket = self._bucket
        for name in reversed([name for name in names if name.startswith(filenames.CHECKPOINTS)]):
            with suppress(FileNotFoundError):  # A learner that is still running may have removed it.
                bucket.download(name, scratch)
                if newest_checkpoint(scratch, verify_segments=False)[0]:
                    break
        try:
            if filenames.POLICY in names:
                with suppress(FileNotFoundError):
                    bucket.download(filenames.POLICY, scratch)
            find_resume_point(scratch, training)
        except UnfixableError as error:
            raise UnfixableError(f"cannot resume {bucket.url}: {error}") from None
        if names and not self._lease.ever_acquired() and not checkpoint_paths(scratch):
            raise UnfixableError(f"{bucket.url} is not a run folder, and a run would overwrite its {names[0]}")

    def _fetch(self, name: str, downloaded: Path | None) -> None:
        has_rows = name in filenames.ROW_FILES
        read = self._bucket.read_with_increments if has_rows else self._bucket.read
        with suppress(FileNotFoundError):
            self._fence.write(name, downloaded.read_bytes() if downloaded else read(name))
            self._stored[name] = None if has_rows else _signature(self._fence.folder / name)

    def request(self, *, final: bool = False) -> None:
        """Asks the background thread to bring the bucket up to date, and returns at once.

        After a `final` request the bucket has every file whole, with no increments.
        """
        self._final = self._final or final
        self._behind_since = time.monotonic() if self.up_to_date else self._behind_since
        self._requested += 1
        self._wake.set()

    @property
    def up_to_date(self) -> bool:
        """Whether every request has been carried out."""
        return self._completed == self._requested

    @property
    def lag(self) -> float:
        """The number of seconds for which the bucket has been behind, or 0 if it is up to date."""
        return 0.0 if self.up_to_date else time.monotonic() - self._behind_since

    def close(self) -> None:
        """Stops uploading and releases the lease. It does not wait for pending uploads."""
        self._closed.set()
        self._wake.set()
        if self._renewer.is_alive() and not self.last_error:
            self._renewer.join(RENEW_SECONDS)

    def _upload_loop(self) -> None:
        while self._wake.wait() and not self._closed.is_set():
            self._wake.clear()
            requested, started = self._requested, time.monotonic()
            try:
                self._upload()
            except FencedError as error:
                self.fenced = error
                return
            except FileNotFoundError:  # A later save has removed the file in the meantime.
                self._wake.set()
                time.sleep(RETRY_SECONDS / 10)
            except (OSError, UnfixableError) as error:  # Even a refusal can end, as credentials get renewed.
                if not self.last_error:
                    self._warn(f"{error}. Training goes on, and its checkpoints will be uploaded later")
                self.last_error = str(error)
                self._wake.set()
                time.sleep(RETRY_SECONDS)
            else:
                if self.last_error:
                    log.info("%s is up to date again", self._bucket.url)
                self._behind_since, self._completed, self.last_error = started, requested, ""

    def _upload(self) -> None:
        names, final = self._local_names(), self._final
        for name in names:
            path = self._fence.folder / name
            if self._stored.get(name) != (signature := _signature(path)):
                self._stored[name] = None
                if self._upload_file(name, path.read_bytes(), final=final):
                    self._stored[name] = signature
        # Nothing is removed if a save came in between, as the listed checkpoints may need a segment that it removed.
        if set(names) <= set(self._local_names()):
            for name in reversed(_mirrored_names(self._stored.keys() - names)):
                if not name.startswith(filenames.INCREMENTS):
                    self._remove(name)

    def _upload_file(self, name: str, data: bytes, *, final: bool) -> bool:
        """Returns whether the bucket now has the file whole."""
        has_rows = name in filenames.ROW_FILES
        data = data[: data.rfind(b"\n") + 1] if has_rows else data
        increment = None if final or name not in self._growing else self._growing[name].increment_to(data)
        if increment is not None:
            if increment and has_rows:  # The event file just waits, because it can be rebuilt from the rows.
                part = f"{filenames.INCREMENTS}/{name}.{len(data):012}.{os.urandom(4).hex()}"
                self._stored[part] = None
                self._lease.add(part, increment)
                self._growing[name] = self._growing[name].extended_to(data)
            return False
        (self._lease.add if name.startswith(filenames.REPLAY) else self._lease.write)(name, data)
        for part in [part for part in self._stored if part.startswith(f"{filenames.INCREMENTS}/{name}.")]:
            self._remove(part)
        if has_rows or name.startswith(filenames.TENSORBOARD):
            self._growing[name] = Uploaded.whole(data)
        return True

    def _remove(self, name: str) -> None:
        self._lease.remove(name)
        del self._stored[name]

    def _local_names(self) -> list[str]:
        """Lists the local files to mirror. Checkpoints are listed before segments, so none lacks its segments."""
        folder = self._fence.folder
        return _mirrored_names(
            str(path.relative_to(folder)) for pattern in reversed(_MIRRORED) for path in folder.glob(pattern)
        )

    def _renew_loop(self) -> None:
        while not self._closed.wait(RENEW_SECONDS):
            with suppress(UnreachableError, UnfixableError):
                self._lease.renew()
        with suppress(UnreachableError, UnfixableError):
            self._lease.release()


def _mirrored_names(names: Iterable[str]) -> list[str]:
    """Returns those of the names that are mirrored, in the order of upload."""
    paths = [Path(name) for name in sorted(names)]
    return [
        str(p) for pattern in _MIRRORED for p in paths if p.match(pattern) and len(p.parts) == pattern.count("/") + 1
    ]


def _newest_step(names: Iterable[str]) -> int:
    """Returns the step of the newest checkpoint among the names, or -1 if there is none."""
    stems = [Path(name).stem for name in names if name.startswith(filenames.CHECKPOINTS)]
    return max((int(stem) for stem in stems if stem.isdecimal()), default=-1)


def _signature(path: Path) -> object:
    """Returns a value that changes whenever the file does."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
