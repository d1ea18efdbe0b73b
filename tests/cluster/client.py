"""A cluster as tests and benchmarks use it: objects as dicts, and kubectl and helm as a user would run them."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from kubernetes import config

Json = dict[str, Any]

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/rollcast"

_GROUPS = {
    "deployments": "apis/apps/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "networkpolicies": "apis/networking.k8s.io/v1",
    "priorityclasses": "apis/scheduling.k8s.io/v1",
    "resourceflavors": "apis/kueue.x-k8s.io/v1beta2",
    "workloads": "apis/kueue.x-k8s.io/v1beta2",
    "roles": "apis/rbac.authorization.k8s.io/v1",
    "trainingjobs": "apis/rollcast.dev/v1alpha1",
    "trainingsweeps": "apis/rollcast.dev/v1alpha1",
}
_WITHOUT_NAMESPACE = ("namespaces", "nodes", "persistentvolumes", "priorityclasses", "resourceflavors")


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """A client for one namespace, or for the whole cluster if none is given."""

    def __init__(self, kubeconfig: str, namespace: str = "") -> None:
        self.kubeconfig = kubeconfig
        self.namespace = namespace
        self.environment = os.environ | {"KUBECONFIG": kubeconfig}
        self._api: Any = config.new_client_from_config(kubeconfig)  # type: ignore[no-untyped-call]

    def get(self, plural: str, name: str) -> Json | None:
        try:
            return self._request("GET", plural, f"/{name}")
        except RefusedError as error:
            if error.status != 404:
                raise
            return None

    def find(self, plural: str, selector: str = "") -> dict[str, Json]:
        items = self._request("GET", plural, f"?labelSelector={selector}")["items"]
        return {item["metadata"]["name"]: item for item in items}

    def count(self, plural: str) -> int:
        """Counts objects without listing them."""
        page = self._request("GET", plural, "?limit=1")
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    def create(self, plural: str, item: Json, *, dry_run: bool = False) -> Json:
        return self._request("POST", plural, "?fieldValidation=Strict" + "&dryRun=All" * dry_run, item)

    def patch(self, plural: str, name: str, changes: Json) -> Json:
        """Applies a merge patch. `name` may end in /status."""
        return self._request("PATCH", plural, f"/{name}", changes)

    def delete(self, plural: str, name: str) -> None:
        self._request("DELETE", plural, f"/{name}")

    def kubectl(self, *arguments: str, check: bool = True, stdin: str | None = None) -> str:
        scope = ["--namespace", self.namespace] if self.namespace else []
        return self._run(["kubectl", *scope, *arguments], check, stdin)

    def helm(self, *arguments: str, values: Json | None = None) -> str:
        given = ["--values", "-"] if values else []
        return self._run(["helm", *arguments, *given], True, json.dumps(values))

    def _run(self, command: list[str], check: bool, stdin: str | None) -> str:
        done = subprocess.run(command, env=self.environment, input=stdin or "", capture_output=True, text=True)
        if check and done.returncode:
            raise RefusedError(done.returncode, f"{' '.join(command)}: {done.stderr}")
        return done.stdout

    def _request(self, method: str, plural: str, rest: str, body: Json | None = None) -> Json:
        scope = f"/namespaces/{self.namespace}" if self.namespace and plural not in _WITHOUT_NAMESPACE else ""
        path = f"/{_GROUPS.get(plural, 'api/v1')}{scope}/{plural}{rest}"
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        request = self._api.param_serialize(method, path, header_params=headers, auth_settings=["BearerToken"])
        response = self._api.call_api(*request[:3], body=body, _request_timeout=60)
        answer: Json = json.loads(response.read())
        if response.status >= 400:
            raise RefusedError(response.status, answer["message"])
        return answer


def training_job(name: str, spec: Json) -> Json:
    return {"apiVersion": "rollcast.dev/v1alpha1", "kind": "TrainingJob", "metadata": {"name": name}, "spec": spec}


def custom_program_spec(actors: int = 2, **fields: Any) -> Json:
    """The spec of a job whose pods are never run."""
    spec: Json = {"learner": {"command": ["learn"]}, "actor": {"command": ["act"], "replicas": actors}}
    return spec | {name: spec[name] | value if name in spec else value for name, value in fields.items()}
