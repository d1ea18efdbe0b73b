"""Runs kubectl, so that contexts, credential plugins and proxies work exactly as they do for the user."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any

from rollcast.spec import labels

Json = dict[str, Any]

JOBS = "trainingjobs.rollcast.dev"


class ClusterError(Exception):
    """Its text is for the user."""


@dataclass(frozen=True)
class Kubectl:
    namespace: str | None
    context: str | None

    def command(self, *arguments: str) -> list[str]:
        program = shutil.which("kubectl")
        if program is None:
            raise ClusterError("kubectl is not on PATH; see https://kubernetes.io/docs/tasks/tools/")
        scope = {"namespace": self.namespace, "context": self.context}
        return [program, *(f"--{flag}={value}" for flag, value in scope.items() if value), *arguments]

    def run(self, *arguments: str, given: Json | None = None) -> bytes:
        done = subprocess.run(self.command(*arguments), input=json.dumps(given).encode(), capture_output=True)
        if done.returncode:
            raise ClusterError(explain(done.stderr))
        return done.stdout

    def create(self, item: Json) -> Json:
        created: Json = json.loads(self.run("create", "--filename=-", "--output=json", given=item))
        return created

    def get(self, kind: str, name: str) -> Json | None:
        found: Json | None = json.loads(self.run("get", "--ignore-not-found", "-o=json", kind, "--", name) or "null")
        return found

    def find(self, kind: str, selector: str) -> list[Json]:
        items: list[Json] = json.loads(self.run("get", kind, "--output=json", f"--selector={selector}"))["items"]
        return items

    def job(self, name: str) -> Json:
        job = self.get(JOBS, name)
        if job is None:
            raise ClusterError(self.absent(name))
        return job

    def absent(self, name: str) -> str:
        where = f"the namespace {self.namespace}" if self.namespace else "the current namespace"
        return f"there is no TrainingJob {name} in {where}"

    def pods(self, job: Json) -> dict[str, list[Json]]:
        """By component, oldest first."""
        found: dict[str, list[Json]] = {}
        pods = self.find("pods", f"{labels.JOB_UID}={job['metadata']['uid']},{labels.INCARNATION}")
        for pod in sorted(pods, key=lambda pod: int(pod["metadata"]["labels"][labels.INCARNATION])):
            found.setdefault(pod["metadata"]["labels"][labels.COMPONENT], []).append(pod)
        return found


def explain(stderr: bytes) -> str:
    text = stderr.decode(errors="replace").strip()
    if 'no matches for kind "TrainingJob"' in text or 'resource type "trainingjobs"' in text:
        return "this cluster has no TrainingJob resource; install the chart first"
    # kubectl logs each of its retries before it says what went wrong.
    lines = [line for line in text.splitlines() if "] " not in line or not line[1:5].isdecimal()]
    return "\n".join(lines).removeprefix("error: ") or "kubectl failed"


def state_of(pod: Json) -> Json:
    """That of our container: {"running": ...}, {"waiting": ...}, {"terminated": ...} or {}."""
    containers = pod.get("status", {}).get("containerStatuses", ())
    return next((container["state"] for container in containers if container["name"] == labels.CONTAINER), {})
