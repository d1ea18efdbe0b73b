"""A local copy of a run folder that is on a cluster or in a bucket. An update transfers only what is new."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

from rollcast.errors import UnfixableError
from rollcast.kube.kubectl import ClusterError, Json, Kubectl
from rollcast.kube.run_pods import run_script
from rollcast.storage import filenames
from rollcast.storage.archives import extract

_GROWING = ("*.jsonl", "*.log", "*events.out.*")
_PRUNED_FOLDERS = (filenames.CHECKPOINTS, filenames.REPLAY, filenames.TENSORBOARD)

# This runs in the pod. The learner only replaces files or appends to them, so an open file stays consistent.
SEND_SCRIPT = """
import fnmatch, hashlib, os, sys, tarfile, json
os.chdir(sys.argv[1])
pattern, known = json.loads(sys.stdin.readline())
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", format=tarfile.PAX_FORMAT) as archive:
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name[0] != "."]
        for path in fnmatch.filter((os.path.join(folder, name)[2:] for name in files if name[0] != "."), pattern):
            try:
                file = open(path, "rb")
            except FileNotFoundError:
                continue
            with file:
                stat, (version, size, digest) = os.fstat(file.fileno()), known.get(path, ["", 0, ""])
                current, start = "%d-%d" % (stat.st_size, stat.st_mtime_ns), 0
                if current == version:
                    start = stat.st_size
                elif digest and size <= stat.st_size:
                    begun = hashlib.sha256()
                    while file.tell() < size and (block := file.read(min(size - file.tell(), 2**20))):
                        begun.update(block)
                    start = size if begun.hexdigest() == digest else 0
                file.seek(start)
                entry = tarfile.TarInfo(path)
                entry.size, entry.pax_headers = stat.st_size - start, {"version": current, "start": str(start)}
                archive.addfile(entry, file)
"""


class FolderCopy:
    """The folder `out`, which is new, empty, or an earlier copy from the same `source`."""

    def __init__(self, out: Path, source: str, *, without_events: bool = False) -> None:
        """Raises UnfixableError if the folder holds anything else. `without_events` leaves a bucket's event file."""
        self._skipped = (filenames.INCREMENTS, filenames.BUNDLES, *[filenames.TENSORBOARD] * without_events)
        self.path, self._source = out, source
        self.updated: list[str] = []
        """The files that have been transferred, whole or in part."""
        self._versions: dict[str, str] = {}
        self._code: Json = {"version": "", "files": []}
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            marker = _read_marker(out, source)
            self._versions, self._code = marker["files"], marker.get("code", self._code)

    @property
    def code_version(self) -> str:
        """The version that `replace_code` was last given. It is empty if the copy has no code."""
        return str(self._code["version"]) if (self.path / filenames.CODE).exists() else ""

    def from_pod(self, kubectl: Kubectl, pod: str, pattern: str = "*") -> None:
        """Updates the files that match `pattern` from a pod that has the run folder."""
        with tempfile.TemporaryFile() as request:
            request.write(self.request(pattern))
            with self._staging() as staging:
                entries = run_script(kubectl, pod, SEND_SCRIPT, request, lambda stream: unpack(stream, staging))
                self.take(staging, entries)

    def request(self, pattern: str = "*") -> bytes:
        """The input of SEND_SCRIPT."""
        known = {}
        for name, version in self._versions.items():
            with suppress(FileNotFoundError), (self.path / name).open("rb") as file:
                grows = any(fnmatch(name, one) for one in _GROWING)
                digest = hashlib.file_digest(file, "sha256").hexdigest() if grows else ""
                # A file whose size is not that of its version has been changed here, and is sent again.
                size = (self.path / name).stat().st_size
                known[name] = [version if version.startswith(f"{size}-") else "", size, digest]
        return json.dumps([pattern, known]).encode() + b"\n"

    def take(self, staging: Path, entries: dict[str, tuple[str, int]]) -> None:
        """Moves received files into place. `entries` has each one's version, and the offset at which it starts."""
        with self._recorded():
            for name, (version, start) in entries.items():
                target, received = self.path / name, staging / name
                if start == 0 or received.stat().st_size:
                    self.updated += (
                        [name] if start or version != self._versions.get(name) or not target.exists() else []
                    )
                    target.parent.mkdir(parents=True, exist_ok=True)
                if start == 0:
                    received.replace(target)
                elif received.stat().st_size:  # In place, so that TensorBoard, which has the file open, sees it.
                    with received.open("rb") as tail, target.open("ab") as file:
                        shutil.copyfileobj(tail, file)
                self._versions[name] = version
            self._prune(set(entries), "")

    def from_bucket(self, url: str, prefix: str = "", pattern: str = "*") -> None:
        """Updates the files below `prefix` from a bucket, with the user's own credentials."""
        from rollcast.storage.bucket import Bucket, UnreachableError

        try:
            bucket = Bucket(url)
            listed = bucket.versions()
            names = [n for n in listed if fnmatch(n, pattern) and not n.startswith(self._skipped)]
            with self._staging() as staging, self._recorded():
                for name in names:
                    parts = [one for one in listed if one == name or one.startswith(f"{filenames.INCREMENTS}/{name}.")]
                    version = hashlib.sha256(repr([(one, listed[one]) for one in parts]).encode()).hexdigest()[:16]
                    target = self.path / prefix / name
                    if version != self._versions.get(prefix + name) or not target.exists():
                        with suppress(FileNotFoundError):  # A running learner has replaced it.
                            bucket.download(name, staging)
                            target.parent.mkdir(parents=True, exist_ok=True)
                            (staging / name).replace(target)
                            self._versions[prefix + name] = version
                            self.updated.append(prefix + name)
                self._prune({prefix + name for name in names}, prefix)
        except (UnfixableError, UnreachableError) as error:
            raise ClusterError(str(error)) from None

    def touch(self) -> None:
        """Creates the folder, even if there has been nothing to copy."""
        with self._recorded():
            pass

    def has(self, name: str) -> bool:
        """Whether a file has come from the run folder itself."""
        return name in self._versions

    def write(self, name: str, data: bytes) -> None:
        """Adds a file that the run folder lacks, such as the job's status."""
        if not (self.path / filenames.FETCHED).exists():
            self.touch()
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (draft := self.path / ".draft").write_bytes(data)
        draft.replace(self.path / name)

    def replace_code(self, version: str, folder: Path) -> None:
        """Puts a folder's files in place of those that the last call wrote. Files that the user has added stay."""
        target = self.path / filenames.CODE
        names = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
        with self._recorded():
            for name in self._code["files"]:
                (target / name).unlink(missing_ok=True)
                with suppress(OSError):  # It stops at the first folder that is not empty.
                    os.removedirs((target / name).parent)
            if names:
                shutil.copytree(folder, target, dirs_exist_ok=True)
            self._code = {"version": version, "files": names}

    def _prune(self, present: set[str], prefix: str) -> None:
        """Removes the files that the run has replaced by newer ones. An emptied source removes nothing."""
        folders = {Path(name).parent for name in present if Path(name).parent.name in _PRUNED_FOLDERS}
        for name in self._versions.keys() - present:
            if name.startswith(prefix) and Path(name).parent in folders:
                (self.path / name).unlink(missing_ok=True)
                del self._versions[name]

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        parent = self.path if self.path.exists() else self.path.parent
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent, prefix=".fetch-") as scratch:
            yield Path(scratch)

    @contextmanager
    def _recorded(self) -> Iterator[None]:
        """Creates the folder, and saves the marker after the block, even if that breaks off."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            marker = {"source": self._source, "files": self._versions, "code": self._code}
            (draft := self.path / ".draft").write_text(json.dumps(marker))
            draft.replace(self.path / filenames.FETCHED)


def unpack(stream: IO[bytes], folder: Path) -> dict[str, tuple[str, int]]:
    """Extracts what SEND_SCRIPT has sent. Returns each file's version, and the offset at which what was sent starts."""
    try:
        entries = extract(stream, folder)
        if unsafe := [one.name for one in entries if any(part in ("", "..") for part in one.name.split("/"))]:
            raise UnfixableError(f"the archive has {unsafe[0]!r}, which is not a file of the run folder")
        return {one.name: (one.pax_headers["version"], int(one.pax_headers["start"])) for one in entries}
    except (UnfixableError, KeyError, ValueError) as error:
        raise ClusterError(f"the pod did not send a run folder: {error}") from None


def _read_marker(out: Path, source: str) -> Json:
    advice = "remove it, or name another with --out"
    try:
        marker: Json = json.loads((out / filenames.FETCHED).read_text())
        is_same, versions = marker["source"] == source, dict(marker["files"])
    except (OSError, ValueError, KeyError, TypeError):
        raise UnfixableError(f"{out} exists, and is neither empty nor an earlier copy; {advice}") from None
    if not is_same:
        raise UnfixableError(f"{out} exists, and is a copy of another run, from {marker['source']}; {advice}")
    if (out / filenames.LOCK).exists() or (out / filenames.SWEEP_LOCK).exists():
        raise UnfixableError(f"{out} has been trained on since it was fetched, and an update would undo that; {advice}")
    return marker | {"files": versions}
