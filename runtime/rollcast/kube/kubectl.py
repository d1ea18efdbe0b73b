"""Runs kubectl, so that contexts, credential plugins and proxies work exactly as they do for the user."""

import json
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rollcast.spec import labels

Json = dict[str, Any]

JOBS, SWEEPS = "trainingjobs.rollcast.dev", "trainingsweeps.rollcast.dev"
CLAIMS = "persistentvolumeclaims"
_SWEEP_PREFIXES = ("sweep/", "trainingsweep/", "tsw/")


class ClusterError(Exception):
    """An operation on the cluster has failed. The message is written for the user."""


@dataclass(frozen=True)
class Kubectl:
    """Runs kubectl in one namespace and context, where None means the current one. Failures raise `ClusterError`."""

    namespace: str | None
    context: str | None
    warn: Callable[[str], None] = print
    """Tells the user of something that does not end the command."""

    def command(self, *arguments: str) -> list[str]:
        """Returns the full kubectl command line for these arguments."""
        program = shutil.which("kubectl")
        if program is None:
            raise ClusterError("kubectl is not on PATH; see https://kubernetes.io/docs/tasks/tools/")
        scope = {"namespace": self.namespace, "context": self.context}
        return [program, *(f"--{flag}={value}" for flag, value in scope.items() if value), *arguments]

    def run(self, *arguments: str, manifest: Json | None = None) -> bytes:
        """Runs kubectl with `manifest` on its standard input, and returns its output."""
        result = subprocess.run(self.command(*arguments), input=json.dumps(manifest).encode(), capture_output=True)
        if result.returncode:
            raise ClusterError(explain_error(result.stderr))
        return result.stdout

    def create(self, item: Json, *, dry_run: bool = False) -> Json:
        """Creates an object, and returns it as the API server stored it. A `dry_run` only asks whether it could."""
        options = ["--dry-run=server"] if dry_run else []
        created: Json = json.loads(self.run("create", "--filename=-", "--output=json", *options, manifest=item))
        return created

    def get(self, kind: str, name: str) -> Json | None:
        """Returns the object with this kind and name, or None if there is none."""
        found: Json | None = json.loads(self.run("get", "--ignore-not-found", "-o=json", kind, "--", name) or "null")
        return found

    def find(self, kind: str, selector: str) -> list[Json]:
        """Returns the objects of this kind that match a label selector."""
        return self._list(kind, f"--selector={selector}")

    def events(self, field_selector: str) -> list[Json]:
        """Returns the Events that match a field selector."""
        return self._list("events", f"--field-selector={field_selector}")

    def jobs_and_sweeps(self, *, everywhere: bool = False) -> list[Json]:
        """Returns every TrainingJob and TrainingSweep in the namespace, or in all namespaces."""
        found = self._list(JOBS, f"--all-namespaces={everywhere}")
        with suppress(ClusterError):  # The cluster may have an earlier release of the chart.
            found += self._list(SWEEPS, f"--all-namespaces={everywhere}")
        return found

    def _list(self, kind: str, option: str) -> list[Json]:
        items: list[Json] = json.loads(self.run("get", kind, "--output=json", option))["items"]
        return items

    def job(self, name: str) -> Json:
        """Returns the TrainingJob with this name, which must exist."""
        job = self.get(JOBS, name)
        if job is None and self.job_or_sweep(name):
            raise ClusterError(f"{name} is a sweep. Name one of its jobs: kubectl get tj -l {labels.SWEEP}={name}")
        if job is None:
            raise ClusterError(self.describe_missing(name))
        return job

    def job_or_sweep(self, name: str) -> Json | None:
        """Returns the TrainingJob with this name, or else the TrainingSweep. `sweep/NAME` means only the sweep."""
        if name.startswith(_SWEEP_PREFIXES):
            return self.get(SWEEPS, name.partition("/")[2])
        if job := self.get(JOBS, name):
            return job
        with suppress(ClusterError):  # The cluster may have an earlier release of the chart.
            return self.get(SWEEPS, name)
        return None

    def lacks_claim(self, name: str) -> bool:
        """Whether a volume claim is known to be gone, or going."""
        with suppress(ClusterError):  # The user may not read claims.
            found = self.get(CLAIMS, name)
            return found is None or "deletionTimestamp" in found["metadata"]
        return False

    def describe_missing(self, name: str) -> str:
        """Returns the error message for a job that does not exist."""
        where = f"the namespace {self.namespace}" if self.namespace else "the current namespace"
        return f"there is no TrainingJob {name} in {where}"

    def pods(self, job: Json) -> dict[str, list[Json]]:
        """Returns a job's pods by component name, oldest first."""
        found: dict[str, list[Json]] = {}
        pods = self.find("pods", f"{labels.JOB_UID}={job['metadata']['uid']},{labels.INCARNATION}")
        for pod in sorted(pods, key=lambda pod: int(pod["metadata"]["labels"][labels.INCARNATION])):
            found.setdefault(pod["metadata"]["labels"][labels.COMPONENT], []).append(pod)
        return found


def explain_error(stderr: bytes) -> str:
    """Turns what kubectl wrote on standard error into a message for the user."""
    text = stderr.decode(errors="replace").strip()
    if 'no matches for kind "TrainingJob"' in text or 'resource type "trainingjobs"' in text:
        return "this cluster has no TrainingJob resource; install the chart first"
    if 'no matches for kind "TrainingSweep"' in text or 'resource type "trainingsweeps"' in text:
        return "this cluster has no TrainingSweep resource; install or upgrade the chart first"
    # kubectl logs each of its retries before it says what went wrong.
    lines = [line for line in text.splitlines() if "] " not in line or not line[1:5].isdecimal()]
    return "\n".join(lines).removeprefix("error: ") or "kubectl failed"


def container_state(pod: Json) -> Json:
    """Returns the state of a pod's main container, under "running", "waiting" or "terminated", or an empty dict."""
    containers = pod.get("status", {}).get("containerStatuses", ())
    return next((container["state"] for container in containers if container["name"] == labels.CONTAINER), {})
