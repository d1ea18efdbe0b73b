"""Copies the code that a job was sent with to `code/` in the copy of its run folder."""

import base64
import hashlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.kube.folder_copy import FolderCopy
from rollcast.kube.kubectl import ClusterError, Json, Kubectl
from rollcast.spec.code_files import files_of
from rollcast.spec.kubernetes import Bundle
from rollcast.spec.problems import JobError
from rollcast.storage.archives import bundle_object, extract_bundle, write_files


def save_code(kubectl: Kubectl, job_spec: Json, copy: FolderCopy) -> None:
    """Replaces the code of an earlier fetch, unless it is the same. Code that cannot be read is only a warning."""
    try:
        version, write = _find_code(kubectl, job_spec.get("code", {}))
        if version != copy.code_version:
            with tempfile.TemporaryDirectory() as scratch:
                (folder := Path(scratch, "code")).mkdir()  # Its mode is copied too, and that of `scratch` is private.
                write(folder)
                copy.replace_code(version, folder)
    except (ClusterError, JobError, UnfixableError, OSError) as error:  # The user may not read ConfigMaps.
        kubectl.warn(f"the job's code has not been copied: {error}")


def _find_code(kubectl: Kubectl, code: Json) -> tuple[str, Callable[[Path], None]]:
    """Returns a hash of the code, which is empty if there is none, and a function that writes it to a folder."""
    if "bundle" in code:
        bundle = Bundle.model_validate(code["bundle"])
        return bundle.sha256, lambda folder: extract_bundle(_read_bundle(kubectl, bundle), bundle.sha256, folder)
    files = files_of(_config_map(kubectl, code["configMap"])) if "configMap" in code else {}
    version = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest() if files else ""
    return version, partial(write_files, files)


def _read_bundle(kubectl: Kubectl, bundle: Bundle) -> bytes:
    if bundle.url:
        from rollcast.storage.bucket import Bucket

        return Bucket(bundle.url).read(bundle_object(bundle.sha256))
    parts = (_config_map(kubectl, name).get("binaryData", {}) for name in bundle.config_maps)
    return b"".join(base64.b64decode(part.get(str(number), "")) for number, part in enumerate(parts))


def _config_map(kubectl: Kubectl, name: str) -> Json:
    if found := kubectl.get("configmap", name):
        return found
    raise ClusterError(f"there is no ConfigMap {name}")
