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
# Whoever can write to the bucket chooses these names, and they become paths here.
_NAME = re.compile(r"([\w-][\w.=-]*/)?[\w-][\w.=-]*", re.ASCII)
_REFUSALS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "ParamValidationError")


class UnreachableError(OSError):
    """The store did not answer, and may later."""


def is_url(location: object) -> bool:
    return isinstance(location, str) and "://" in location


class Bucket:
    """Its methods raise FileNotFoundError, UnreachableError, or UnfixableError if the store refuses."""

    def __init__(self, url: str) -> None:
        self.url, self._root = url.rstrip("/"), url.removeprefix(_SCHEME).rstrip("/")
        if not url.startswith(_SCHEME) or not self._root or re.search(r"[*?\[]|::", self._root):
            raise UnfixableError(f"{url} should look like s3://bucket/folder")
        require("s3", "s3fs")
        with without_users_folders():
            # Our callers retry, and say so meanwhile.
            options = {"use_listings_cache": False, "config_kwargs": {"retries": {"max_attempts": 1}}}
            self._files: Any = import_module("fsspec").filesystem("s3", skip_instance_cache=True, **options)
        self._files.retries = 2

    def names(self, folder: str = "") -> list[str]:
        """Below `folder`. Hidden ones are left out, and so is whatever lies deeper than in a run folder."""
        prefix = self._path(folder)
        with self._explained(folder):
            found = [path.removeprefix(f"{prefix}/") for path in self._files.find(prefix)]
        return sorted(name for name in found if _NAME.fullmatch(name))

    def read(self, name: str) -> bytes:
        with self._explained(name):
            return bytes(self._files.cat_file(self._path(name)))

    def write(self, name: str, data: bytes) -> None:
        with self._explained(name):
            self._files.pipe_file(self._path(name), data)

    def copy(self, name: str, new_name: str) -> None:
        """Within the store."""
        with self._explained(name):
            self._files.cp_file(self._path(name), self._path(new_name))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._explained(name):
            self._files.rm_file(self._path(name))

    def download(self, name: str, folder: Path) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = self.read(name)
        (folder / name).write_bytes(data)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            if "bucket" in str(error).lower().replace(self._root.lower(), ""):
                raise UnfixableError(f"the bucket of {self.url} does not exist") from None
            raise FileNotFoundError(f"{_SCHEME}{self._path(name)} does not exist") from None
        except Exception as error:  # botocore and aiohttp have no common base.
            if isinstance(error, PermissionError) or type(error).__name__ in _REFUSALS:
                advice = "; check the AWS credentials" if isinstance(error, PermissionError) else ""
                raise UnfixableError(f"cannot use {self.url}: {str(error).rstrip('.')}{advice}") from None
            raise UnreachableError(f"cannot reach {self.url}: {error or type(error).__name__}") from None


@contextmanager
def local_file(location: str | Path, name: str) -> Iterator[Path]:
    """`location` is a run folder, in which `name` is meant, or the file itself. A URL's is copied here meanwhile."""
    if not is_url(location):
        yield Path(location, name) if Path(location).is_dir() else Path(location)
        return
    url = str(location)
    if url.endswith(Path(name).suffix):
        url, _, name = url.rpartition("/")
    with tempfile.TemporaryDirectory(prefix="rollcast-") as scratch:
        Bucket(url).download(name, Path(scratch))
        yield Path(scratch, name)
