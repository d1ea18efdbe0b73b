"""Runs small programs in a pod that has a job's run folder: its learner's, or a temporary one."""

import secrets
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from rollcast.kube.kubectl import CLAIMS, JOBS, SWEEPS, ClusterError, Json, Kubectl, container_state, explain_error
from rollcast.spec import labels

_Result = TypeVar("_Result")


@contextmanager
def temporary_pod(kubectl: Kubectl, job: str, spec: Json, timeout: float) -> Iterator[str]:
    """Starts a pod that mounts the job's volume, yields its name, and deletes it afterwards."""
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": f"{job}-fetch-"}, "spec": spec}
    deadline, claim = time.monotonic() + timeout, spec["volumes"][0]["persistentVolumeClaim"]["claimName"]
    if kubectl.lacks_claim(claim):
        raise ClusterError(f"the claim {claim}, for the run folder, has not been created yet or has been deleted")
    name = _create_within_quota(kubectl, manifest, job, claim, deadline)
    try:
        while "running" not in container_state(pod := kubectl.get("pod", name) or {}):
            status = pod.get("status", {})
            if not pod or status["phase"] in ("Succeeded", "Failed") or time.monotonic() > deadline:
                candidates = [*container_state(pod).values(), *status.get("conditions", ()), status]
                reason = next((note["message"] for note in candidates if note.get("message")), "no reason was given")
                raise ClusterError(f"the pod {name}, which reads the claim, did not start: {reason}")
            time.sleep(0.5)
        yield name
    finally:
        kubectl.run("delete", "pod", name, "--wait=false", "--ignore-not-found")


def _create_within_quota(kubectl: Kubectl, manifest: Json, job: str, claim: str, deadline: float) -> str:
    """While a quota is full, an annotation asks the operator to stop spare pods. It is renewed, or it would lapse."""
    holder, asked_at = None, None
    try:
        while True:
            try:
                return str(kubectl.create(manifest)["metadata"]["name"])
            except ClusterError as error:
                if "exceeded quota" not in str(error):
                    raise
                if time.monotonic() > deadline:
                    raise ClusterError(f"there is still no room for a pod that reads the claim: {error}") from None
            if asked_at is None:
                kubectl.warn(f"a quota is full; waiting for room for a pod that reads the claim {claim}")
            if asked_at is None or time.monotonic() - asked_at > labels.ROOM_WANTED_SECONDS / 3:
                holder = _ask_for_room(kubectl, job, claim)
                asked_at = time.monotonic()
            time.sleep(0.5)
    finally:
        if holder:
            _annotate(kubectl, holder, f"{labels.ROOM_WANTED}-")


def _ask_for_room(kubectl: Kubectl, job: str, claim: str) -> str | None:
    """Returns the object that now has the annotation, or None if none could be given it."""
    objects = f"{JOBS}/{job}", f"{SWEEPS}/{job}", f"{CLAIMS}/{claim}"  # A deleted job leaves its claim.
    request = f"{labels.ROOM_WANTED}={secrets.token_hex(4)}"
    return next((one for one in objects if _annotate(kubectl, one, request)), None)


def _annotate(kubectl: Kubectl, target: str, change: str) -> bool:
    with suppress(ClusterError):  # It does not exist, or the user may not change it.
        kubectl.run("annotate", "--overwrite", target, change)
        return True
    return False


def run_script(
    kubectl: Kubectl, pod: str, script: str, given: IO[bytes], read: Callable[[IO[bytes]], _Result]
) -> _Result:
    """Runs Python in a pod, with the run folder as its argument and a file as its input. `read` gets its output."""
    python = "python", "-I", "-c", script, labels.RUN_DIR
    command = kubectl.command("exec", "--stdin", pod, "-c", labels.CONTAINER, "--", *python)
    given.seek(0)
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout
        try:
            result = [read(process.stdout)]
        except tarfile.TarError:
            result = []
        process.communicate()
        if process.returncode or not result:
            errors.seek(0)
            raise ClusterError(f"the copy through the pod {pod} broke off: {explain_error(errors.read())}")
    return result[0]


def visible_files(folder: Path) -> list[str]:
    """The paths of the files in a folder, apart from hidden ones."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return [path.as_posix() for path in paths if not any(part.startswith(".") for part in path.parts)]
