import os
import time
from types import SimpleNamespace

import pytest

from e2e.helpers import IS_TEST_CLUSTER, KUBECONFIG, RELEASE, install_chart, rollcast
from e2e.prometheus import Prometheus
from e2e.training import slow_actors_without_a_command, submit_cartpole
from tests.cluster.client import Client
from tests.cluster.namespace import Namespace


def pytest_sessionstart():
    if os.environ.get("CLUSTER") not in ("own", "kubeconfig"):
        pytest.exit("run `make e2e`, or `CLUSTER=kubeconfig make e2e` for a cluster of your own", returncode=2)


def new_namespace():
    return Namespace(KUBECONFIG, timeout=240, pause=0.5)


@pytest.fixture(scope="session")
def admin():
    """With the chart installed, in a namespace that enforces the `restricted` level."""
    admin = Client(KUBECONFIG, RELEASE)
    enforced = {"pod-security.kubernetes.io/enforce": "restricted"}
    admin.create("namespaces", {"metadata": {"name": RELEASE, "labels": enforced}})
    try:
        install_chart(admin)
        yield admin
    finally:
        admin.helm("uninstall", RELEASE, "-n", RELEASE, "--ignore-not-found")
        admin.kubectl("delete", "namespace", RELEASE, f"--wait={not IS_TEST_CLUSTER}")


@pytest.fixture
def namespace(admin):
    namespace = new_namespace()
    yield namespace
    namespace.delete("namespaces", namespace.namespace)


@pytest.fixture(scope="session")
def cartpole(admin, tmp_path_factory):
    """The example, left undisturbed, and slow enough for Prometheus to watch."""
    namespace = new_namespace()
    prometheus = Prometheus(namespace)
    try:
        began = time.time()
        slowly = slow_actors_without_a_command(namespace, 0.0005) | {"spec.training.waitForAllActors": True}
        submit_cartpole(namespace, **slowly, **{"metadata.name": "cartpole"})
        namespace.wait_status("cartpole", phase="Running", readyActors=2)
        pods = namespace.pods("cartpole")
        status = namespace.wait_status("cartpole", timeout=600, phase="Succeeded")
        folder = tmp_path_factory.mktemp("cartpole")
        rollcast(namespace, "fetch", "cartpole", "--out", folder)
        ended = time.time()
        yield SimpleNamespace(
            namespace=namespace,
            pods=pods,
            status=status,
            folder=folder,
            prometheus=prometheus,
            began=began,
            ended=ended,
        )
    finally:
        prometheus.close()
        namespace.delete("namespaces", namespace.namespace)
