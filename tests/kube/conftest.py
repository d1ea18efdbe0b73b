from pathlib import Path

import pytest

from tests.kube.control_plane import PROGRAMS, ControlPlane, Operator
from tests.kube.namespace import Namespace
from tests.support import program, wait_until


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `--dist loadgroup`, one worker runs all of these, so there is one API server."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("kube"))


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    for name in PROGRAMS:
        program(name)
    plane = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        plane.start()
        plane.install("rollcast", {"operator": {"progressSeconds": 1, "leaseSeconds": 60}})
        plane.admin.kubectl("wait", "--for=condition=Established", "crd/trainingjobs.rollcast.dev")
        plane.start_controllers()
        yield plane
    finally:
        plane.stop()


@pytest.fixture(scope="module")
def operator(plane):
    """The operator for all namespaces. Modules that do not ask for it have none."""
    operator = Operator(plane, "rollcast")
    wait_until(lambda: operator.fetch("/readyz")[0] == 200 and operator.leads(), "the operator", timeout=120)
    yield operator
    assert operator.stop() == 0
    assert "\nTraceback" not in operator.log.read_text()


@pytest.fixture
def namespace(plane):
    namespace = Namespace(plane.kubeconfig)
    yield namespace
    for name in namespace.find("trainingjobs"):
        namespace.delete("trainingjobs", name)
