"""Unpacks code and run files that come from a pod, a ConfigMap or a bucket, none of which is trusted."""

import hashlib
import io
import shutil
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from rollcast.errors import UnfixableError
from rollcast.storage import filenames


def extract(stream: IO[bytes], folder: Path) -> list[tarfile.TarInfo]:
    """Extracts a tar stream, and returns its entries. Raises UnfixableError for all but plain files below `folder`."""
    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        for entry in archive:
            path = (folder / entry.name).resolve()
            if not entry.isfile() or folder.resolve() not in path.parents or not (data := archive.extractfile(entry)):
                raise UnfixableError(f"the archive has {entry.name!r}, which is not a file of the run folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(data, file)
            if entry.mode & 0o100:
                path.chmod(0o755)
        return archive.getmembers()


def extract_bundle(data: bytes, sha256: str, folder: Path) -> None:
    """Extracts a bundle of code. Raises UnfixableError unless it has this hash."""
    if hashlib.sha256(data).hexdigest() != sha256:
        raise UnfixableError(f"the bundle of code does not have the hash {sha256}; submit the job again")
    extract(io.BytesIO(data), folder)


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    """Writes files of code, which are given by their paths below `folder`."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def bundle_object(sha256: str) -> str:
    """The name of a bundle in the folder of a bucket."""
    return f"{filenames.BUNDLES}/{sha256}.tar.gz"
