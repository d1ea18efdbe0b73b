"""Fixtures for tests that need a real API server. The `conftest.py` of each folder with such tests imports them."""

from contextlib import suppress

import pytest

from tests.cluster.client import RefusedError
from tests.cluster.control_plane import PROGRAMS, ControlPlane, Operator
from tests.cluster.namespace import Namespace
from tests.helpers.system import program, wait_until

__all__ = ["control_plane", "namespace", "operator", "pytest_itemcollected"]

_CONTROL_PLANE = pytest.StashKey[ControlPlane]()


def pytest_itemcollected(item):
    """With `--dist loadgroup`, one worker runs all of these tests, so there is one API server."""
    if "control_plane" in item.fixturenames:
        item.add_marker(pytest.mark.xdist_group("kube"))


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory, pytestconfig):
    """An API server with the chart installed. It is kept in the stash so that every folder shares one."""
    if _CONTROL_PLANE not in pytestconfig.stash:
        for name in PROGRAMS:
            program(name)
        plane = ControlPlane(tmp_path_factory.mktemp("control-plane"))
        pytestconfig.add_cleanup(plane.stop)
        plane.start()
        plane.install("rollcast", {"operator": {"progressSeconds": 1, "leaseSeconds": 60, "holdSeconds": 4}})
        plane.admin.kubectl("wait", "--for=condition=Established", "crd", "--all")
        plane.start_controllers()
        pytestconfig.stash[_CONTROL_PLANE] = plane
    return pytestconfig.stash[_CONTROL_PLANE]


@pytest.fixture(scope="module")
def operator(control_plane):
    """The operator for all namespaces. Modules that do not ask for it have none."""
    operator = Operator(control_plane, "rollcast")
    wait_until(lambda: operator.fetch("/readyz")[0] == 200 and operator.is_leader(), "the operator", timeout=120)
    yield operator
    assert operator.stop() == 0
    assert "\nTraceback" not in operator.log.read_text()


@pytest.fixture
def namespace(control_plane):
    """A new namespace, whose jobs are deleted after the test."""
    namespace = Namespace(control_plane.kubeconfig)
    yield namespace
    for kind in ("trainingsweeps", "trainingjobs"):
        for name in namespace.find(kind):
            with suppress(RefusedError):  # A trial's job may have gone with its sweep.
                namespace.delete(kind, name)
