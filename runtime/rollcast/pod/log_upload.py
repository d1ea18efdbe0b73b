"""Copies a pod's logs to the job's bucket, after those that the pods of earlier learners have left there."""

from contextlib import suppress
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.extras import MissingExtraError
from rollcast.storage import filenames
from rollcast.storage.bucket import Bucket
from rollcast.storage.logs import read_log


class LogUpload:
    """Keeps the last `limit` bytes of each log in `folder` up to date in the bucket."""

    def __init__(self, folder: Path, url: str, limit: int) -> None:
        self._folder, self._url, self._limit = folder, url, limit
        self._bucket: Bucket | None = None
        self._earlier: dict[str, bytes] = {}
        self._uploaded: dict[str, object] = {}

    def sync(self) -> None:
        """Uploads the logs that have changed. The learner reports any trouble with the bucket, so this does not."""
        with suppress(OSError, UnfixableError, MissingExtraError):
            self._bucket = bucket = self._bucket or Bucket(self._url)
            for path in sorted(self._folder.glob("*.log")):
                name, stat = f"{filenames.LOGS}/{path.name}", path.stat()
                if self._uploaded.get(name) != (version := (stat.st_size, stat.st_mtime_ns)):
                    if name not in self._earlier:
                        self._earlier[name] = _read_or_empty(bucket, name)
                    bucket.write(name, (self._earlier[name] + read_log(path))[-self._limit :])
                    self._uploaded[name] = version


def _read_or_empty(bucket: Bucket, name: str) -> bytes:
    try:
        return bucket.read(name)
    except FileNotFoundError:
        return b""
