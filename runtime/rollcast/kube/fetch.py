"""Copies a job's run folder from its bucket, or from its volume through the learner's pod or a temporary one."""

import json
import shutil
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from rollcast.errors import UnfixableError
from rollcast.kube.kubectl import ClusterError, Json, Kubectl, container_state, explain_error
from rollcast.spec import labels
from rollcast.spec.code_files import files_of
from rollcast.spec.problems import JobError
from rollcast.storage import filenames
from rollcast.sweeps.trial_jobs import trial_url

# This runs in the pod. The learner only replaces files or appends to them, so an open file stays consistent.
_TAR_SCRIPT = """
import os, sys, tarfile
os.chdir(sys.argv[1])
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name[0] != "."]
        for path in (os.path.join(folder, name) for name in files if name[0] != "."):
            try:
                file = open(path, "rb")
            except FileNotFoundError:
                continue
            with file:
                entry = tarfile.TarInfo(path)
                entry.size = os.fstat(file.fileno()).st_size
                archive.addfile(entry, file)
"""


def fetch(kubectl: Kubectl, name: str, job: Json | None, out: Path, timeout: float) -> None:
    """Copies a job's run folder, status, logs and code to `out`. `job` is None if it has been deleted."""
    pods = kubectl.pods(job) if job else {}
    reader = job["status"].get("readerPod") if job else _reader_of_deleted(kubectl, name)
    with _complete_or_absent(out) as folder:
        learners = [pod for pod in pods.get(f"{name}-learner-0", ()) if "deletionTimestamp" not in pod["metadata"]]
        if url := job and job["spec"].get("storage", {}).get("url"):
            _download(url, folder)
        elif reader and learners and "running" in container_state(learners[-1]):
            _copy(kubectl, learners[-1]["metadata"]["name"], folder)
        elif reader:
            with _reader_pod(kubectl, name, json.loads(reader), timeout) as pod:
                _copy(kubectl, pod, folder)
        if job:
            (folder / filenames.STATUS).write_text(json.dumps(job["status"], indent=2) + "\n")
            _save_logs(kubectl, pods, folder / filenames.LOGS)
            _save_code(kubectl, job["spec"], folder / filenames.CODE)


def fetch_sweep(kubectl: Kubectl, sweep: Json, out: Path, timeout: float, finish: Callable[[Path], None]) -> None:
    """Copies the run folders of a sweep's trials to `out`. `finish` adds the sweep's own files to the copy."""
    status, job_spec = sweep["status"], sweep["spec"]["job"]
    started = [trial["name"] for trial in status.get("trials", ()) if trial["launches"]]
    with _complete_or_absent(out) as folder:
        if url := job_spec.get("storage", {}).get("url"):
            for trial in started:
                _download(trial_url(url, trial), folder / filenames.TRIALS / trial)
        elif started:
            with _reader_pod(kubectl, sweep["metadata"]["name"], json.loads(status["readerPod"]), timeout) as pod:
                _copy(kubectl, pod, folder)
        _save_code(kubectl, job_spec, folder / filenames.CODE)
        for trial_folder in folder.glob(f"{filenames.TRIALS}/*") if (folder / filenames.CODE).exists() else ():
            shutil.copytree(folder / filenames.CODE, trial_folder / filenames.CODE, dirs_exist_ok=True)
        finish(folder)


@contextmanager
def _complete_or_absent(out: Path) -> Iterator[Path]:
    """Yields an empty folder, which becomes `out` only if the block succeeds."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".fetch-") as scratch:
        (folder := Path(scratch, "run")).mkdir()
        yield folder
        folder.rename(out)


def unpack(stream: IO[bytes], folder: Path) -> None:
    """Extracts a tar stream. It accepts only plain files below `folder`, because the pod's image is not trusted."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            path = (folder / entry.name).resolve()
            if not entry.isfile() or folder.resolve() not in path.parents or not (data := archive.extractfile(entry)):
                raise ClusterError(f"the pod sent {entry.name!r}, which is not a file of the run folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(data, file)


def _download(url: str, folder: Path) -> None:
    """Downloads a run folder from a bucket, with the user's own credentials."""
    from rollcast.storage.bucket import Bucket, UnreachableError

    try:
        bucket = Bucket(url)
        for name in bucket.names():
            if not name.startswith(filenames.INCREMENTS):
                with suppress(FileNotFoundError):  # A running learner has replaced it.
                    bucket.download(name, folder)
    except (UnfixableError, UnreachableError) as error:
        raise ClusterError(str(error)) from None


def _reader_of_deleted(kubectl: Kubectl, name: str) -> str:
    """Returns the spec, as JSON, of a pod that can read the volume that a deleted job has left."""
    claims = kubectl.find("persistentvolumeclaims", f"{labels.JOB}={name}")
    found = (claim["metadata"] for claim in claims)
    newest: Json = max(found, key=lambda meta: meta["creationTimestamp"], default={})
    if labels.READER_POD not in newest.get("annotations", {}):
        raise ClusterError(f"{kubectl.describe_missing(name)}, nor a claim that one left")
    return str(newest["annotations"][labels.READER_POD])


@contextmanager
def _reader_pod(kubectl: Kubectl, job: str, spec: Json, timeout: float) -> Iterator[str]:
    """Starts a temporary pod that mounts the job's volume, yields its name, and deletes it afterwards."""
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": f"{job}-fetch-"}, "spec": spec}
    name = kubectl.create(manifest)["metadata"]["name"]
    try:
        deadline = time.monotonic() + timeout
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


def _copy(kubectl: Kubectl, pod: str, folder: Path) -> None:
    command = kubectl.command(
        "exec", pod, "-c", labels.CONTAINER, "--", "python", "-I", "-c", _TAR_SCRIPT, labels.RUN_DIR
    )
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout
        try:
            unpack(process.stdout, folder)
            complete = True
        except tarfile.TarError:
            complete = False
        process.communicate()
        if process.returncode or not complete:
            errors.seek(0)
            raise ClusterError(f"the copy from the pod {pod} broke off: {explain_error(errors.read())}")


def _save_code(kubectl: Kubectl, job_spec: Json, folder: Path) -> None:
    with suppress(ClusterError, JobError):  # The user may not read ConfigMaps.
        if (code := job_spec.get("code")) and (config_map := kubectl.get("configmap", code["configMap"])):
            folder.mkdir(exist_ok=True)
            for name, data in files_of(config_map).items():
                (folder / name).write_bytes(data)


def _save_logs(kubectl: Kubectl, pods: dict[str, list[Json]], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for component, incarnations in pods.items():
        for pod in incarnations:
            with suppress(ClusterError):  # It has not started, or its node is gone.
                log = kubectl.run("logs", pod["metadata"]["name"], "-c", labels.CONTAINER)
                with (folder / f"{component}.log").open("ab") as file:
                    file.write(log)
