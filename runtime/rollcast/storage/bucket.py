"""A run folder in an object store, through fsspec. Credentials and the endpoint come from the usual AWS settings."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.imports import without_users_folders

_SCHEME = "s3://"
# Whoever can write to the bucket chooses these names, and they become local paths, so none may leave the folder.
_SAFE_NAME = re.compile(r"([\w-][\w.=-]*/)?[\w-][\w.=-]*", re.ASCII)
_CONFIGURATION_ERRORS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "ParamValidationError")


class UnreachableError(OSError):
    """The object store did not answer. A later attempt may succeed."""


def is_url(location: object) -> bool:
    """Returns whether a run's location is a URL rather than a local path."""
    return isinstance(location, str) and "://" in location


class Bucket:
    """The objects under an s3:// URL, by their names relative to it.

    Its methods raise FileNotFoundError, UnreachableError, or UnfixableError if the store refuses the request.
    """

    def __init__(self, url: str) -> None:
        self.url, self._root = url.rstrip("/"), url.removeprefix(_SCHEME).rstrip("/")
        if not url.startswith(_SCHEME) or not self._root or re.search(r"[*?\[]|::", self._root):
            raise UnfixableError(f"{url} should look like s3://bucket/folder")
        require("s3", "s3fs")
        with without_users_folders():
            # The callers do their own retrying, and can report the problem while they do.
            options = {"use_listings_cache": False, "config_kwargs": {"retries": {"max_attempts": 1}}}
            self._filesystem: Any = import_module("fsspec").filesystem("s3", skip_instance_cache=True, **options)
        self._filesystem.retries = 2

    def names(self, folder: str = "") -> list[str]:
        """Lists the objects under `folder`, except hidden ones and those nested deeper than a run folder's files."""
        prefix = self._path(folder)
        with self._explain_errors(folder):
            found = [path.removeprefix(f"{prefix}/") for path in self._filesystem.find(prefix)]
        return sorted(name for name in found if _SAFE_NAME.fullmatch(name))

    def read(self, name: str) -> bytes:
        with self._explain_errors(name):
            return bytes(self._filesystem.cat_file(self._path(name)))

    def write(self, name: str, data: bytes) -> None:
        with self._explain_errors(name):
            self._filesystem.pipe_file(self._path(name), data)

    def copy(self, name: str, new_name: str) -> None:
        """Copies an object within the store, without downloading it."""
        with self._explain_errors(name):
            self._filesystem.cp_file(self._path(name), self._path(new_name))

    def remove(self, name: str) -> None:
        """Removes an object if it exists."""
        with suppress(FileNotFoundError), self._explain_errors(name):
            self._filesystem.rm_file(self._path(name))

    def download(self, name: str, folder: Path) -> None:
        """Copies an object to the same name under a local folder."""
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = self.read(name)
        (folder / name).write_bytes(data)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _explain_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            if "bucket" in str(error).lower().replace(self._root.lower(), ""):
                raise UnfixableError(f"the bucket of {self.url} does not exist") from None
            raise FileNotFoundError(f"{_SCHEME}{self._path(name)} does not exist") from None
        except Exception as error:  # botocore and aiohttp have no common base class for errors.
            if isinstance(error, PermissionError) or type(error).__name__ in _CONFIGURATION_ERRORS:
                advice = "; check the AWS credentials" if isinstance(error, PermissionError) else ""
                raise UnfixableError(f"cannot use {self.url}: {str(error).rstrip('.')}{advice}") from None
            raise UnreachableError(f"cannot reach {self.url}: {error or type(error).__name__}") from None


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
