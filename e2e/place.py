"""The cluster under test: the one that e2e/run starts, or the user's own."""

import hashlib
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

from tests.cluster.client import CHART, ROOT

OWN = os.environ.get("CLUSTER") == "own"
KUBECONFIG = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
RELEASE = "rollcast-e2e"
CARTPOLE = str(ROOT / "examples/cartpole.yaml")
PROMETHEUS_IMAGE = "localhost/prometheus:base" if OWN else "docker.io/prom/prometheus:v3.5.0"


def image(name):
    return f"{os.environ.get('REGISTRY') or 'localhost'}/rollcast-{name}:{os.environ.get('TAG') or version('rollcast')}"


def install(admin, **job_defaults):
    operator = {"image": image("operator"), "progressSeconds": 1}
    job_defaults |= {"image": image("runtime")}
    if OWN:
        # Tests cut off node 2.
        operator["nodeSelector"] = {"kubernetes.io/hostname": "node1"}
        job_defaults |= {"nodeLossSeconds": 1, "redis": {"image": "localhost/redis:base"}}
    values = {"operator": operator, "jobDefaults": job_defaults}
    admin.helm("upgrade", "--install", RELEASE, str(CHART), "-n", RELEASE, "--wait", values=values)


def cluster(*arguments):
    subprocess.run([ROOT / "e2e/cluster/cluster", *arguments], check=True)


def rollcast(namespace, *arguments):
    command = ["rollcast", *map(str, arguments), "-n", namespace.namespace]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def weights(folder):
    return hashlib.sha256((folder / "policy.safetensors").read_bytes()).hexdigest()


def python(source, *arguments):
    return ["python", "-c", source, *arguments]


IDLE = python("import time; time.sleep(3600)")
