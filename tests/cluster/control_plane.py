"""A real etcd and API server on loopback, with no nodes, and the operator as a process with the chart's account."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from rollcast_operator.settings import VARIABLE
from tests.cluster.client import CHART, Client, Json
from tests.helpers.ports import free_port

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm", "openssl")

_CONTROLLERS = "garbagecollector,namespace,resourcequota,serviceaccount,pvc-protection,clusterrole-aggregation"
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class ControlPlane:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._processes: list[subprocess.Popen[bytes]] = []
        self._port = free_port()

    def start(self) -> None:
        key, tokens, audit = (self.folder / name for name in ("accounts.key", "tokens.csv", "audit.json"))
        subprocess.run(["openssl", "genrsa", "-out", key], check=True, capture_output=True)
        token = os.urandom(16).hex()
        tokens.write_text(f"{token},admin,admin,system:masters\n")
        audit.write_text(json.dumps(_AUDIT))
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.spawn(
            "etcd",
            f"--data-dir={self.folder}/data",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
        )
        self.spawn(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--secure-port={self._port}",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--audit-policy-file={audit}",
            f"--audit-log-path={self.folder}/audit.log",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        )
        self.kubeconfig = self.kubeconfig_with("admin", token)
        deadline = time.monotonic() + 180
        ready = ["kubectl", "--kubeconfig", self.kubeconfig, "get", "--raw", "/readyz"]
        while subprocess.run(ready, capture_output=True).returncode:
            if time.monotonic() > deadline or any(process.poll() is not None for process in self._processes):
                raise RuntimeError(f"the API server did not start; its log is in {self.folder}")
            time.sleep(0.3)
        self.admin = Client(self.kubeconfig)

    def start_controllers(self) -> None:
        """After the CRD is in: the garbage collector looks for new kinds only twice a minute."""
        options = f"--kubeconfig={self.kubeconfig}", f"--controllers={_CONTROLLERS}", "--kube-api-qps=500"
        self.spawn("kube-controller-manager", *options, "--leader-elect=false", "--secure-port=0")

    def install(self, release: str, values: Json) -> None:
        """The chart, into a namespace of the release's name."""
        self.admin.helm("upgrade", "--install", release, str(CHART), "-n", release, "--create-namespace", values=values)

    def requests(self, release: str) -> list[Json]:
        """The audit record of each request that a release's operator has made for an object."""
        lines = (self.folder / "audit.log").read_text().split("\n")[:-1]
        user = f"system:serviceaccount:{release}:{release}-operator"
        return [r for r in map(json.loads, lines) if r["user"]["username"] == user and "objectRef" in r]

    def kubeconfig_with(self, name: str, token: str) -> str:
        cluster = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": f"{self.folder}/apiserver.crt"}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(document))
        path.chmod(0o600)
        return str(path)

    def account_of(self, release: str) -> tuple[str, str]:
        """The kubeconfig and the settings that a release's Deployment gives its pods."""
        client = Client(self.kubeconfig, release)
        (deployment,) = client.find("deployments").values()
        pod = deployment["spec"]["template"]["spec"]
        token = client.kubectl("create", "token", pod["serviceAccountName"]).strip()
        (settings,) = (variable["value"] for variable in pod["containers"][0]["env"] if variable["name"] == VARIABLE)
        return self.kubeconfig_with(release, token), settings

    def spawn(self, *command: str, log: str = "", environment: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
        with (self.folder / f"{log or command[0]}.log").open("ab") as output:
            self._processes.append(subprocess.Popen(command, stdout=output, stderr=output, env=environment))
        return self._processes[-1]

    def stop(self) -> None:
        for process in reversed(self._processes):
            process.kill()
            process.wait()


class Operator:
    def __init__(self, plane: ControlPlane, release: str, host: str = "127.0.0.1") -> None:
        kubeconfig, settings = plane.account_of(release)
        port = free_port()
        self._url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self.log = plane.folder / f"operator-{port}.log"
        command = sys.executable, "-m", "rollcast_operator", "--host", host, "--port", str(port)
        environment = os.environ | {"KUBECONFIG": kubeconfig, VARIABLE: settings}
        self.process = plane.spawn(*command, log=self.log.stem, environment=environment)

    def fetch(self, path: str) -> tuple[int, str]:
        """The status is 0 if nothing answers."""
        try:
            with urllib.request.urlopen(self._url + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the series that have these labels, or None if there are none."""
        samples = [s for family in text_string_to_metric_families(self.fetch("/metrics")[1]) for s in family.samples]
        values = [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def is_leader(self) -> bool:
        return self.metric("rollcast_operator_leader") == 1

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(60)
