"""`helm upgrade` from the previous release, with that release's own chart and code."""

import pytest
from safetensors.numpy import load_file

from e2e.helpers import VERSION, image, image_of, install_chart, python_command, rollcast
from e2e.training import final_weights, resumed_step, slow_actor, submit_cartpole, wait_for_progress
from tests.helpers.releases import RELEASED_VERSION, released_source

# The module was renamed after 0.1.0, so it shows whose code an image holds.
PRINT_RELEASE = python_command("""
from importlib import metadata, util
print(metadata.version("rollcast"), util.find_spec("rollcast.lifecycle.notes") is not None)""")
TOLERATION = {"key": "upgraded", "operator": "Exists"}
SHORTER = {"spec.training.steps": 50_000}


@pytest.fixture
def released_chart(admin):
    """Puts the previous release in place of the current one, which is back afterwards even if the test fails."""
    try:
        install_chart(admin, released_source() / "charts/rollcast", image_prefix="released-")
        yield
    finally:
        if any(image_of(pod) != image("operator") for pod in admin.find("pods").values()):
            install_chart(admin)


def policy_arrays(folder):
    return {name: array.tobytes() for name, array in load_file(folder / "policy.safetensors").items()}


def pod_uids(namespace):
    return {name: pod["metadata"]["uid"] for name, pod in namespace.pods().items()}


def test_a_job_of_the_previous_release_finishes_on_its_own_image(released_chart, namespace, admin, tmp_path):
    submit_cartpole(namespace, **SHORTER, **{"metadata.name": "quiet"})
    namespace.wait_status("quiet", timeout=600, phase="Succeeded")
    rollcast(namespace, "fetch", "quiet", "--out", tmp_path / "quiet")
    namespace.kubectl("delete", "trainingjob", "quiet", "--cascade=foreground")

    submit_cartpole(namespace, **SHORTER, **{"spec.actor.command": slow_actor(0.04)})
    wait_for_progress(namespace, learner=1, actor=1)
    before = pod_uids(namespace)
    assert "defaultImage" not in namespace.status()

    install_chart(admin, tolerations=[TOLERATION])
    namespace.wait_status(defaultImage=image("released-runtime"))
    wait_for_progress(namespace, learner=1, actor=1)
    assert pod_uids(namespace) == before

    namespace.submit({"learner": {"command": PRINT_RELEASE}, "actor": {"replicas": 0}}, "later")
    namespace.kubectl("delete", "pod", "job-learner-0-1", "--force", "--grace-period=0")
    wait_for_progress(namespace, learner=2)
    assert resumed_step(namespace) > 0
    assert namespace.kubectl("exec", "job-learner-0-2", "--", *PRINT_RELEASE) == f"{RELEASED_VERSION} True\n"
    # The chart's other defaults do reach new pods.
    assert TOLERATION in namespace.get("pods", "job-learner-0-2")["spec"]["tolerations"]

    assert namespace.wait_status("later", phase="Succeeded")["defaultImage"] == image("runtime")
    assert rollcast(namespace, "logs", "later") == f"{VERSION} False\n"

    # The actors' replacements run at full speed, with the command that the new operator gives them.
    namespace.change({"actor": {"command": None}})
    namespace.kubectl("delete", "pod", "job-actor-0-1", "job-actor-1-1", "--wait=false")
    actors = ("job-actor-0-2", "job-actor-1-2")
    pods = namespace.until(lambda: (now := namespace.pods()).keys() >= set(actors) and now, "new actors")
    assert {image_of(pods[name]) for name in (*actors, "job-learner-0-2")} == {image("released-runtime")}
    final_weights(namespace, tmp_path / "upgraded")
    assert policy_arrays(tmp_path / "upgraded") == policy_arrays(tmp_path / "quiet")
