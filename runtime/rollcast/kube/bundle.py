"""Packs a folder of code into a bundle, and puts it where a job's pods can read it."""

import base64
import gzip
import hashlib
import io
import json
import os
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.kube.gitignore import IgnoreFile, ignores_above, ignores_in, is_ignored
from rollcast.kube.kubectl import ClusterError, Json, Kubectl
from rollcast.spec import labels
from rollcast.spec.kubernetes import MAX_BUNDLE_PARTS, REQUIREMENT_PATTERN, Bundle
from rollcast.storage.archives import bundle_object

PART_BYTES = 10**6
"""A ConfigMap holds at most 1 MiB."""
MAX_CLUSTER_BYTES = MAX_BUNDLE_PARTS * PART_BYTES
MAX_FOLDER_BYTES, MAX_FILES = 500 * 10**6, 20_000
REQUIREMENTS = "requirements.txt"
_NEVER_SENT = (".git", "__pycache__")


@dataclass(frozen=True)
class PackedCode:
    """A folder as a compressed archive. The same files give the same bytes."""

    data: bytes
    sizes: dict[str, int]
    """The size of each file, by its path in the folder."""
    left_out: list[str]
    """The symbolic links that lead to a folder, or out of this one."""

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def bundle(self, url: str | None) -> Json:
        """Returns `spec.code.bundle`. Raises UnfixableError if the code is too large without a `url`."""
        if len(self.data) <= MAX_CLUSTER_BYTES:
            return {"sha256": self.sha256, "parts": -(-len(self.data) // PART_BYTES)}
        if url:
            return {"sha256": self.sha256, "url": url}
        raise UnfixableError(
            f"the code is {len(self.data) / 1e6:.1f} MB when compressed, and the cluster holds at most "
            f"{MAX_CLUSTER_BYTES / 1e6:g} MB. Set spec.storage.url, or add to .gitignore. {_largest(self.sizes)}"
        )


def pack(folder: Path) -> PackedCode:
    """Packs all of a folder that Git would not ignore. Raises UnfixableError or OSError."""
    root, sizes, left_out, total = folder.resolve(), dict[str, int](), [], 0
    if not root.is_dir():
        raise UnfixableError(f"{folder} is not a folder")
    for path in _walk(root, ignores_above(root)):
        name = path.relative_to(root).as_posix()
        if not (path.is_file() and root in path.resolve().parents):
            left_out.append(name)
            continue
        sizes[name] = path.stat().st_size
        if (total := total + sizes[name]) > MAX_FOLDER_BYTES or len(sizes) > MAX_FILES:
            limits = f"{MAX_FOLDER_BYTES / 1e6:g} MB or {MAX_FILES:,} files"
            raise UnfixableError(f"{folder} has more than {limits}. Add to its .gitignore. {_largest(sizes)}")
    if not sizes:
        raise UnfixableError(f"{folder} has no files, apart from those that a .gitignore names")
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as archive:
        for name in sizes:
            entry, data = tarfile.TarInfo(name), (root / name).read_bytes()
            entry.size, entry.mode = len(data), 0o755 if (root / name).stat().st_mode & 0o100 else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return PackedCode(buffer.getvalue(), sizes, left_out)


def with_requirements(code: Json, folder: Path) -> Json:
    """Returns `spec.code`, with the fields that it lacks from the folder's requirements.txt. Raises UnfixableError."""
    if code.get("requirements") == []:
        return code
    path, fields = folder / REQUIREMENTS, dict[str, list[str] | str]()
    try:
        lines = path.read_text("utf-8-sig").splitlines() if path.is_file() else []
    except UnicodeDecodeError:
        raise UnfixableError(f"{path} is not UTF-8 text") from None
    requirements = []
    for number, line in enumerate(lines, 1):
        text = " ".join(re.sub(r"(^|\s)#.*", "", line).split())
        if index := re.fullmatch(r"(?:-i|--index-url)[ =](\S+)", text):
            fields["indexUrl"] = index[1]
        elif re.fullmatch(REQUIREMENT_PATTERN, text):
            requirements.append(text)
        elif text and "requirements" not in code:
            raise UnfixableError(
                f"line {number} of {path} is {text[:100]!r}. It should be name==version, so that every pod gets the "
                "same version. To leave the file aside, add --set code.requirements=[]"
            )
    return fields | {"requirements": requirements} | code if requirements or "requirements" in code else code


def upload(code: PackedCode, url: str) -> None:
    """Writes a large bundle to a bucket, with the user's own credentials."""
    from rollcast.storage.bucket import Bucket

    Bucket(url).write(bundle_object(code.sha256), code.data)


def store(kubectl: Kubectl, code: PackedCode, bundle: Bundle, job: Json) -> None:
    """Makes a job or a sweep an owner of the bundle's ConfigMaps, so that they go with the last one that uses them."""
    meta = job["metadata"]
    owners = [{"apiVersion": job["apiVersion"], "kind": job["kind"], "name": meta["name"], "uid": meta["uid"]}]
    patch = json.dumps({"metadata": {"ownerReferences": owners}})

    def share(name: str) -> bool:
        try:
            kubectl.run("patch", "configmap", name, "--type=strategic", f"--patch={patch}")
        except ClusterError as error:
            if "(NotFound)" not in str(error):
                raise
            return False
        return True

    for number, name in enumerate(bundle.config_maps):
        part = base64.b64encode(code.data[number * PART_BYTES : (number + 1) * PART_BYTES]).decode()
        metadata = {"name": name, "namespace": meta["namespace"], "labels": {labels.MANAGED_BY: "rollcast"}}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata | {"ownerReferences": owners}}
        try:
            if not share(name):
                kubectl.run(
                    "create", "--filename=-", manifest=manifest | {"immutable": True, "binaryData": {str(number): part}}
                )
        except ClusterError as error:
            if "(AlreadyExists)" not in str(error) or not share(name):  # Another submit may have been faster.
                raise


def _walk(folder: Path, ignores: list[IgnoreFile]) -> Iterator[Path]:
    ignores = [*ignores, *ignores_in(folder)]
    for path in sorted(folder.iterdir()):
        is_folder = path.is_dir() and not path.is_symlink()
        if path.name in _NEVER_SENT or is_ignored(path, ignores, is_folder=is_folder):
            continue
        if not is_folder:
            yield path
        elif not os.path.lexists(path / "pyvenv.cfg"):
            yield from _walk(path, ignores)


def _largest(sizes: dict[str, int]) -> str:
    names = sorted(sizes, key=lambda name: -sizes[name])[:3]
    return f"The largest files are {', '.join(f'{name} ({sizes[name] / 1e6:.1f} MB)' for name in names)}"
