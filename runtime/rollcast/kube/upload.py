"""Copies a local run folder to where a new job will resume from it: its claim or its bucket."""

import json
import tarfile
import tempfile
import time
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.kube.kubectl import CLAIMS, JOBS, ClusterError, Json, Kubectl
from rollcast.kube.run_pods import run_script, temporary_pod, visible_files
from rollcast.spec import labels
from rollcast.storage import filenames

# The job has its own status and code, and its components have other names than those that wrote the logs.
_LEFT_BEHIND = (filenames.STATUS, filenames.CODE, filenames.LOGS, filenames.WANDB, filenames.FETCHED)

# This runs in the pod. Checkpoints come last, so a copy that breaks off never looks like a run to resume.
RECEIVE_SCRIPT = """
import os, shutil, sys, tarfile
os.chdir(sys.argv[1])
if any(name[0] != "." for name in os.listdir()):
    sys.exit("the job's folder on the claim is not empty")
with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
    for entry in archive:
        os.makedirs(os.path.dirname(entry.name) or ".", exist_ok=True)
        with open(".upload", "wb") as file:
            shutil.copyfileobj(archive.extractfile(entry), file)
            file.flush()
            os.fsync(file.fileno())
        os.rename(".upload", entry.name)
"""


def run_files(folder: Path) -> list[str]:
    """The files that a job needs in order to continue a run, with the checkpoints last."""
    names = [name for name in visible_files(folder) if name.partition("/")[0] not in _LEFT_BEHIND]
    return sorted(names, key=lambda name: (name == filenames.POLICY, name.startswith(filenames.CHECKPOINTS)))


def upload_to_bucket(folder: Path, url: str) -> None:
    """Uploads a run with the user's own credentials. Raises UnfixableError if the bucket's folder has one already."""
    from rollcast.storage.bucket import Bucket

    bucket = Bucket(url)
    if taken := [name for name in bucket.names() if not name.startswith(filenames.BUNDLES)]:
        raise UnfixableError(f"{url} already has {taken[0]}. To continue the run that is there, leave --from out")
    for name in run_files(folder):
        bucket.write(name, (folder / name).read_bytes())


def upload_to_claim(kubectl: Kubectl, folder: Path, name: str, timeout: float) -> None:
    """Copies a run to the claim of a suspended job, through a temporary pod."""
    spec = _wait_for_claim(kubectl, name, timeout)
    spec["containers"][0]["volumeMounts"][0]["readOnly"] = False
    with tempfile.TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            for file in run_files(folder):
                archive.add(folder / file, file)
        with temporary_pod(kubectl, name, spec, timeout) as pod:
            run_script(kubectl, pod, RECEIVE_SCRIPT, packed, lambda output: output.read())


def _wait_for_claim(kubectl: Kubectl, name: str, timeout: float) -> Json:
    """Returns the spec of a pod that mounts the job's run folder."""
    deadline = time.monotonic() + timeout
    while True:
        status = (kubectl.get(JOBS, name) or {}).get("status", {})
        if "readerPod" in status and kubectl.get(CLAIMS, status["storage"]["claimName"]):
            spec: Json = json.loads(status["readerPod"])
            return spec
        if time.monotonic() > deadline:
            cause = (
                f"its claim {status['storage']['claimName']} does not exist"
                if "storage" in status
                else "no operator has seen it"
            )
            raise ClusterError(f"the run cannot be copied to the job {name}, because {cause}")
        time.sleep(0.3)


def held_for_upload(document: Json) -> Json:
    """Returns the job in a form for which the operator creates the claim, but no pod."""
    annotations = document["metadata"].get("annotations", {}) | {labels.PREPARE_STORAGE: "true"}
    return document | {
        "metadata": document["metadata"] | {"annotations": annotations},
        "spec": document["spec"] | {"suspend": True},
    }


def release(kubectl: Kubectl, name: str, *, suspend: bool) -> None:
    """Undoes `held_for_upload`."""
    patch = {"metadata": {"annotations": {labels.PREPARE_STORAGE: None}}, "spec": {"suspend": suspend}}
    kubectl.run("patch", JOBS, name, "--type=merge", f"--patch={json.dumps(patch)}")
