"""Settings and commands for the cluster under test, which is either the one that e2e/run starts or the user's own."""

import hashlib
import os
import subprocess
import tomllib
from pathlib import Path

from tests.cluster.client import CHART, ROOT

IS_TEST_CLUSTER = os.environ.get("CLUSTER") == "own"
KUBECONFIG = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
RELEASE = "rollcast-e2e"
CARTPOLE = str(ROOT / "examples/cartpole.yaml")
PROMETHEUS_IMAGE = "localhost/prometheus:base" if IS_TEST_CLUSTER else "docker.io/prom/prometheus:v3.5.0"


def image(name):
    return f"{os.environ.get('REGISTRY') or 'localhost'}/rollcast-{name}:{os.environ.get('TAG') or VERSION}"


def install_chart(admin, chart=CHART, image_prefix="", **job_defaults):
    """Installs or upgrades the chart, and waits until only the operator's new pods are left."""
    operator = {"image": image(f"{image_prefix}operator"), "progressSeconds": 1}
    operator |= {"holdSeconds": 6} if chart == CHART else {}
    job_defaults |= {"image": image(f"{image_prefix}runtime")}
    if IS_TEST_CLUSTER:
        # Tests cut off node 2.
        operator["nodeSelector"] = {"kubernetes.io/hostname": "node1"}
        job_defaults |= {"nodeLossSeconds": 1, "redis": {"image": "localhost/redis:base"}}
    values = {"operator": operator, "jobDefaults": job_defaults}
    admin.helm("upgrade", "--install", RELEASE, str(chart), "-n", RELEASE, "--wait", "--timeout=10m", values=values)

    # Helm does not wait for terminating pods, and one of those may still hold the Lease.
    if old := [name for name, pod in admin.find("pods").items() if image_of(pod) != operator["image"]]:
        admin.kubectl("wait", "--for=delete", "--timeout=240s", *(f"pod/{name}" for name in old))


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def cluster_command(*arguments):
    """Runs the script that controls the test cluster, as to stop a node."""
    subprocess.run([ROOT / "e2e/cluster/cluster", *arguments], check=True)


def rollcast(namespace, *arguments):
    command = ["rollcast", *map(str, arguments), "-n", namespace.namespace]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def policy_hash(folder):
    return hashlib.sha256((folder / "policy.safetensors").read_bytes()).hexdigest()


def python_command(source, *arguments):
    return ["python", "-c", source, *arguments]


IDLE = python_command("import time; time.sleep(3600)")
