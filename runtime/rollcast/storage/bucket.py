"""A run folder in an object store, through fsspec. Credentials and the endpoint come from the usual AWS settings."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.imports import without_users_folders
from rollcast.storage import filenames

_SCHEME = "s3://"
# Whoever can write to the bucket chooses these names, and they become local paths, so none may leave the folder.
_SAFE_NAME = re.compile(r"([\w-][\w.=-]*/)?[\w-][\w.=-]*", re.ASCII)
_CONFIGURATION_ERRORS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "ParamValidationError")
# A slow answer about a machine's or a pod's own credentials looks like having none, so they are asked for again.
_CREDENTIAL_PAUSES = (0.5, 1, 2)
_CREDENTIAL_ERRORS = ("NoCredentialsError", "CredentialRetrievalError")
# R2 and GCS refuse a second write to one key within a second.
_SAME_KEY_SECONDS = 1.05
_MAX_SINGLE_COPY_BYTES = 5 * 2**30


class UnreachableError(OSError):
    """The object store did not answer. A later attempt may succeed."""


def is_url(location: object) -> bool:
    """Returns whether a run's location is a URL rather than a local path."""
    return isinstance(location, str) and "://" in location


def run_folder_of(location: str) -> str:
    """Returns the run folder that a policy file or a checkpoint lies in. Any other location is returned as it is."""
    if not location.endswith(".safetensors"):
        return location
    folder = location.rpartition("/")[0] if is_url(location) else str(Path(location).absolute().parent)
    return folder.removesuffix(f"/{filenames.CHECKPOINTS}")


class Bucket:
    """The objects under an s3:// URL, by their names relative to it.

    Its methods raise FileNotFoundError, UnreachableError, or UnfixableError if the store refuses the request.
    """

    def __init__(self, url: str) -> None:
        self.url, self._root = url.rstrip("/"), url.removeprefix(_SCHEME).rstrip("/")
        if not url.startswith(_SCHEME) or not self._root or re.search(r"[*?\[]|::", self._root):
            raise UnfixableError(f"{url} should look like s3://bucket/folder")
        require("s3", "s3fs")
        self._bucket_name, _, self._folder = self._root.partition("/")
        self._filesystem = _open_filesystem()
        self._written_at: dict[str, float] = {}

    def versions(self, folder: str = "") -> dict[str, object]:
        """Lists the objects under `folder`, each with a value that changes whenever the object does.

        Hidden objects are left out, and so are those nested deeper than a run folder's files.
        """
        return {
            name: version
            for name, version in sorted(self._list(self._key(folder, "/")).items())
            if _SAFE_NAME.fullmatch(name)
        }

    def names(self, folder: str = "") -> list[str]:
        """Returns the names in `versions`."""
        return list(self.versions(folder))

    def read(self, name: str) -> bytes:
        with self._missing_is_not_forbidden(name):
            return bytes(self._call(name, lambda files: files.cat_file(self._path(name))))

    def read_with_increments(self, name: str) -> bytes:
        """Reads a file of rows, and then those that a running learner has added since it last uploaded it whole."""
        parts = [self.read(name)]
        for increment in self.names(filenames.INCREMENTS):
            if increment.startswith(f"{name}."):
                with suppress(FileNotFoundError):
                    parts.append(self.read(f"{filenames.INCREMENTS}/{increment}"))
        return b"".join(parts)

    def write(self, name: str, data: bytes) -> None:
        with self._paced(name):
            self._call(name, lambda files: files.pipe_file(self._path(name), data))

    def copy(self, name: str, new_name: str, size: int = 0) -> None:
        """Copies an object of `size` bytes within the store, in one request if S3 allows that.

        s3fs would copy a large one in parts. Not every store can, and that can complete after its source is gone.
        """
        request = {"Bucket": self._bucket_name, "Key": self._key(new_name)}
        source = {"Bucket": self._bucket_name, "Key": self._key(name)}
        with self._paced(new_name), self._missing_is_not_forbidden(name):
            if size <= _MAX_SINGLE_COPY_BYTES:
                self._call(name, lambda files: files.call_s3("copy_object", CopySource=source, **request))
            else:
                self._call(name, lambda files: files.cp_file(self._path(name), self._path(new_name)))

    def remove(self, name: str) -> None:
        """Removes an object if it exists."""
        with suppress(FileNotFoundError):
            self._call(name, lambda files: files.rm_file(self._path(name)))

    def download(self, name: str, folder: Path) -> None:
        """Copies an object to the same name under a local folder. A file of rows gets its increments."""
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = self.read_with_increments(name) if name in filenames.ROW_FILES else self.read(name)
        (folder / name).write_bytes(data)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    def _key(self, name: str, ending: str = "") -> str:
        key = f"{self._folder}/{name}".strip("/")
        return key and key + ending

    def _list(self, prefix: str) -> dict[str, object]:
        """It asks S3 itself, because after an empty listing s3fs asks for a key that lies outside the run folder."""
        found: dict[str, object] = {}
        request = {"Bucket": self._bucket_name, "Prefix": prefix}
        while True:
            page = self._call("", lambda files: files.call_s3("list_objects_v2", **request))
            for one in page.get("Contents", ()):
                found[one["Key"].removeprefix(prefix)] = one.get("ETag"), one.get("Size"), one.get("LastModified")
            if not page.get("IsTruncated"):
                return found
            request["ContinuationToken"] = page["NextContinuationToken"]

    @contextmanager
    def _paced(self, name: str) -> Iterator[None]:
        now = time.monotonic()
        time.sleep(max(self._written_at.get(name, -_SAME_KEY_SECONDS) + _SAME_KEY_SECONDS - now, 0))
        yield
        recent = {other: at for other, at in self._written_at.copy().items() if now - at < _SAME_KEY_SECONDS}
        self._written_at = recent | {name: time.monotonic()}

    @contextmanager
    def _missing_is_not_forbidden(self, name: str) -> Iterator[None]:
        """To credentials that may list only one folder, S3 answers "forbidden" for an object that does not exist."""
        try:
            yield
        except UnfixableError as error:
            with suppress(UnfixableError):
                if isinstance(error.__cause__, PermissionError) and "" not in self._list(self._key(name)):
                    raise FileNotFoundError(f"{_SCHEME}{self._path(name)} does not exist") from None
            raise

    def _call(self, name: str, request: Callable[[Any], Any]) -> Any:
        pauses = list(_CREDENTIAL_PAUSES)
        while True:
            try:
                return request(self._filesystem)
            except Exception as error:  # botocore and aiohttp have no common base class for errors.
                if type(error).__name__ in _CREDENTIAL_ERRORS:
                    self._filesystem = _open_filesystem()  # A client never looks for credentials a second time.
                if not pauses or type(error).__name__ not in _CREDENTIAL_ERRORS:
                    raise self._explained(error, name) from error
                time.sleep(pauses.pop(0))

    def _explained(self, error: Exception, name: str) -> Exception:
        if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") == "NoSuchBucket":
            return UnfixableError(f"the bucket of {self.url} does not exist")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(f"{_SCHEME}{self._path(name)} does not exist")
        if isinstance(error, PermissionError) or type(error).__name__ in _CONFIGURATION_ERRORS:
            advice = "; check the AWS credentials" if isinstance(error, PermissionError) else ""
            return UnfixableError(f"cannot use {self.url}: {str(error).rstrip('.')}{advice}")
        return UnreachableError(f"cannot reach {self.url}: {error or type(error).__name__}")


def _open_filesystem() -> Any:
    with without_users_folders():
        # The callers do their own retrying, and can report the problem while they do.
        config: dict[str, Any] = {"retries": {"max_attempts": 1}}
        # GCS refuses the checksums that botocore adds by default. Our files have their own.
        for option in ("request_checksum_calculation", "response_checksum_validation"):
            if option in import_module("botocore.config").Config.OPTION_DEFAULTS:
                config[option] = os.environ.get(f"AWS_{option.upper()}", "when_required").lower()
        options = {"skip_instance_cache": True, "use_listings_cache": False, "config_kwargs": config}
        filesystem = import_module("fsspec").filesystem("s3", **options)
    filesystem.retries = 2
    return filesystem


@contextmanager
def local_file(location: str | Path, name: str) -> Iterator[Path]:
    """Yields a local path to a file. `location` is either the file itself or a run folder that holds it as `name`.

    If `location` is a URL, the file is downloaded to a temporary folder that lasts as long as the context.
    """
    if not is_url(location):
        yield Path(location, name) if Path(location).is_dir() else Path(location)
        return
    url = str(location)
    if url.endswith(Path(name).suffix):
        url, _, name = url.rpartition("/")
    with tempfile.TemporaryDirectory(prefix="rollcast-") as scratch:
        Bucket(url).download(name, Path(scratch))
        yield Path(scratch, name)
