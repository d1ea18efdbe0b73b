"""Copies a job's run folder from its bucket, or from its volume through the learner's pod or a temporary one."""

import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rollcast.kube.fetch_code import save_code
from rollcast.kube.folder_copy import FolderCopy
from rollcast.kube.kubectl import CLAIMS, ClusterError, Json, Kubectl, container_state
from rollcast.kube.run_pods import temporary_pod
from rollcast.spec import labels
from rollcast.spec.paths import job_spec_of
from rollcast.storage import filenames
from rollcast.storage.logs import read_log
from rollcast.sweeps.trial_jobs import trial_url


@dataclass(frozen=True)
class RunSource:
    """Where a job's run folder is."""

    url: str | None = None
    reader: Json | None = None
    """The spec of a pod that can read the claim."""
    uid: str = ""
    """For a job that has no run folder, its uid."""

    @property
    def identity(self) -> str:
        """It is the same for two jobs if one continues the other."""
        if self.reader is None:
            return (self.url or f"the job {self.uid}").rstrip("/")
        [claim], [mount] = self.reader["volumes"], self.reader["containers"][0]["volumeMounts"]
        return f"{mount['subPath']} on the claim {claim['persistentVolumeClaim']['claimName']}"


def source_of(kubectl: Kubectl, name: str, job: Json | None) -> RunSource:
    """Finds the run folder of a job or a sweep. `job` is None if it has been deleted."""
    if job:
        url, reader = job_spec_of(job).get("storage", {}).get("url"), job["status"].get("readerPod")
        return RunSource(url, json.loads(reader) if reader else None, job["metadata"]["uid"])
    left = kubectl.find(CLAIMS, f"{labels.JOB}={name}")
    left = [claim for claim in left if labels.READER_POD in claim["metadata"].get("annotations", {})]
    with suppress(ClusterError):  # The user may not read ConfigMaps.
        left += [one for one in kubectl.find("configmaps", f"{labels.JOB}={name}") if "url" in one.get("data", {})]
    if not left:
        raise ClusterError(f"{kubectl.describe_missing(name)}, nor a claim that one left")
    newest = max(left, key=lambda one: one["metadata"]["creationTimestamp"])
    if "data" in newest:
        return RunSource(newest["data"]["url"])
    return RunSource(reader=json.loads(newest["metadata"]["annotations"][labels.READER_POD]))


def fetch(kubectl: Kubectl, name: str, job: Json | None, source: RunSource, copy: FolderCopy, timeout: float) -> None:
    """Brings the copy of a job's run folder, status, logs and code up to date."""
    pods = kubectl.pods(job) if job else {}
    if has_started(job):
        _copy_files(kubectl, name, pods, source, copy, timeout)
    if job:
        copy.write(filenames.STATUS, (json.dumps(job["status"], indent=2) + "\n").encode())
        _save_pod_logs(kubectl, pods, copy)
        save_code(kubectl, job["spec"], copy)


def fetch_sweep(
    kubectl: Kubectl, sweep: Json, source: RunSource, copy: FolderCopy, timeout: float, finish: Callable[[Path], None]
) -> None:
    """Brings the copies of a sweep's trials up to date. `finish` adds the sweep's own files."""
    started = [trial["name"] for trial in sweep["status"].get("trials", ()) if trial["launches"]]
    for trial in started if source.url else ():
        copy.from_bucket(trial_url(str(source.url), trial), f"{filenames.TRIALS}/{trial}/")
    if started and source.reader:
        with temporary_pod(kubectl, sweep["metadata"]["name"], source.reader, timeout) as pod:
            copy.from_pod(kubectl, pod)
    save_code(kubectl, sweep["spec"]["job"], copy)
    for trial_folder in copy.path.glob(f"{filenames.TRIALS}/*") if (copy.path / filenames.CODE).exists() else ():
        if not (trial_folder / filenames.CODE).exists():
            shutil.copytree(copy.path / filenames.CODE, trial_folder / filenames.CODE)
    copy.touch()
    finish(copy.path)


def kept_log(kubectl: Kubectl, name: str, job: Json | None, component: str, timeout: float) -> bytes | None:
    """Returns a component's log from the run folder, or None if that has none."""
    source = source_of(kubectl, name, job)
    with tempfile.TemporaryDirectory() as scratch:
        copy, file = FolderCopy(Path(scratch), ""), f"{filenames.LOGS}/{component}.log"
        _copy_files(kubectl, name, kubectl.pods(job) if job else {}, source, copy, timeout, f"{file}*")
        return read_log(copy.path / file) if copy.has(file) else None


def running_learner(name: str, pods: dict[str, list[Json]]) -> str | None:
    """The name of the pod of learner 0, if that is running."""
    learners = [pod for pod in pods.get(f"{name}-learner-0", ()) if "deletionTimestamp" not in pod["metadata"]]
    return learners[-1]["metadata"]["name"] if learners and "running" in container_state(learners[-1]) else None


def has_started(job: Json | None) -> bool:
    """Whether a job may have a run folder. One that has been queued from the start has no claim yet."""
    return not (job and job["status"].get("queue", {}).get("cause") and not job["status"].get("components"))


def _copy_files(
    kubectl: Kubectl,
    name: str,
    pods: dict[str, list[Json]],
    source: RunSource,
    copy: FolderCopy,
    timeout: float,
    pattern: str = "*",
) -> None:
    if source.url:
        copy.from_bucket(source.url, pattern=pattern)
    elif source.reader and (learner := running_learner(name, pods)):
        copy.from_pod(kubectl, learner, pattern)
    elif source.reader:
        with temporary_pod(kubectl, name, source.reader, timeout) as pod:
            copy.from_pod(kubectl, pod, pattern)


def _save_pod_logs(kubectl: Kubectl, pods: dict[str, list[Json]], copy: FolderCopy) -> None:
    """For the components whose logs the run folder lacks."""
    for component, incarnations in pods.items():
        name, logs = f"{filenames.LOGS}/{component}.log", []
        for pod in () if copy.has(name) else incarnations:
            with suppress(ClusterError):  # It has not started, or its node is gone.
                logs.append(kubectl.run("logs", pod["metadata"]["name"], "-c", labels.CONTAINER))
        if logs:
            copy.write(name, b"".join(logs))
