"""The operator may crash between any two API calls, and may see every change twice."""

import asyncio
import itertools
import json
import os
import subprocess
import sys

import pytest

from rollcast_operator.api import KubernetesApi, load_credentials
from rollcast_operator.reconciler import Reconciler
from rollcast_operator.settings import Settings
from rollcast_operator.work_queue import JobKey
from tests.cluster.client import custom_program_spec
from tests.cluster.namespace import TRAINING
from tests.cluster.pod_statuses import exited, set_pod_status


class Crash(BaseException):
    pass


class CrashingApi(KubernetesApi):
    """The real client, which crashes once the server has carried out its last call."""

    calls_left = float("inf")

    async def call(self, *arguments, **options):
        if self.calls_left <= 0:
            raise Crash
        self.calls_left -= 1
        answer = await super().call(*arguments, **options)
        if self.calls_left <= 0:
            raise Crash
        return answer


def test_no_spare_pod_and_no_restart_counted_twice(control_plane, namespace, monkeypatch):
    kubeconfig, settings = control_plane.account_of("rollcast")
    settings = Settings.model_validate_json(settings)
    monkeypatch.setenv("KUBECONFIG", kubeconfig)

    async def crash_and_recover(api, name, calls):
        key, crashed = JobKey(namespace.namespace, name), False
        api.calls_left = calls
        try:
            await Reconciler(api, settings, lambda key: None).reconcile(key)
        except Crash:
            crashed = True
        api.calls_left = float("inf")
        successor = Reconciler(api, settings, lambda key: None)
        await successor.reconcile(key)
        await successor.reconcile(key)
        return crashed

    async def run_job(api, calls):
        name = f"job{calls}"

        def pods():
            return {pod.removeprefix(f"{name}-") for pod in namespace.pods(name)}

        namespace.submit(custom_program_spec(storage={}), name)
        crashes = [await crash_and_recover(api, name, calls)]
        assert pods() == {"redis-1", "learner-0-1", "actor-0-1", "actor-1-1"}

        set_pod_status(namespace, f"{name}-actor-0-1", exited(1))
        namespace.delete("pods", f"{name}-actor-1-1")
        crashes.append(await crash_and_recover(api, name, calls))
        assert pods() == {"redis-1", "learner-0-1", "actor-0-1", "actor-0-2", "actor-1-2"}
        assert namespace.status(name)["restarts"] == {f"{name}-actor-0": 1}

        set_pod_status(namespace, f"{name}-learner-0-1", exited(0))
        crashes.append(await crash_and_recover(api, name, calls))
        assert pods() == {"learner-0-1", "actor-0-1"}
        status = namespace.status(name)
        assert (status["phase"], status["restarts"]) == ("Succeeded", {f"{name}-actor-0": 1})
        return any(crashes)

    async def crash_at_every_call():
        api = CrashingApi(await load_credentials())
        try:
            for calls in itertools.count(1):
                if not await run_job(api, calls):
                    return calls
        finally:
            await api.close()

    assert asyncio.run(crash_at_every_call()) > 10


def test_a_pass_that_read_an_old_status_does_nothing(control_plane, namespace, monkeypatch):
    """As when a deposed leader wakes up in the middle of a pass."""
    kubeconfig, settings = control_plane.account_of("rollcast")
    monkeypatch.setenv("KUBECONFIG", kubeconfig)

    class ConcurrentEditApi(KubernetesApi):
        async def find(self, *arguments, **query):
            namespace.patch("trainingjobs", "job", {"spec": {"suspend": True}})
            return await super().find(*arguments, **query)

    async def one_pass():
        api = ConcurrentEditApi(await load_credentials())
        reconciler = Reconciler(api, Settings.model_validate_json(settings), lambda key: None)
        requeue_after = await reconciler.reconcile(JobKey(namespace.namespace, "job"))
        await api.close()
        return requeue_after

    namespace.submit(custom_program_spec())
    assert asyncio.run(one_pass()) == 0
    assert (namespace.status(), namespace.pods()) == ({}, {})


@pytest.fixture
def reconcile(control_plane, namespace, monkeypatch):
    """One pass of a new operator, which is then gone. Returns the job's status."""
    kubeconfig, settings = control_plane.account_of("rollcast")
    monkeypatch.setenv("KUBECONFIG", kubeconfig)

    async def run(passes, default_image):
        api, values = KubernetesApi(await load_credentials()), json.loads(settings)
        values["jobDefaults"]["image"] = default_image or values["jobDefaults"]["image"]
        reconciler = Reconciler(api, Settings.model_validate_json(json.dumps(values)), lambda key: None)
        for _ in range(passes):
            await reconciler.reconcile(JobKey(namespace.namespace, "job"))
        await api.close()
        return namespace.status()

    return lambda passes=1, default_image=None: asyncio.run(run(passes, default_image))


def test_a_namespace_can_be_deleted_while_no_operator_runs(namespace, reconcile):
    namespace.submit(custom_program_spec(storage={}))
    reconcile()
    assert len(namespace.pods()) == 4
    namespace.delete("namespaces", namespace.namespace)
    namespace.until(lambda: namespace.get("namespaces", namespace.namespace) is None, "the namespace to go")


def patch_status(namespace, status):
    namespace.kubectl("patch", "tj/job", "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))


def test_a_job_whose_claim_was_deleted_does_not_start_again_from_nothing(namespace, reconcile):
    namespace.submit(TRAINING)
    claim = reconcile()["storage"]["claimName"]
    patch_status(namespace, {"progress": {"steps": 512}})
    namespace.kubectl("delete", "pvc", claim, "--timeout=60s")
    assert (reconcile(2)["reason"], namespace.find("persistentvolumeclaims")) == ("ClaimLost", {})


def test_a_started_job_that_no_longer_parses_says_so_and_is_still_supervised(namespace, reconcile):
    namespace.submit({"training": TRAINING["training"] | {"algorithm": {"ppo": {"clipRange": "wide"}}}})
    patch_status(
        namespace, {"phase": "Running", "components": {"job-learner-0": {"state": "Running", "incarnation": 1}}}
    )
    status = reconcile()
    assert (status["phase"], status["reason"]) == ("Running", "InvalidSpec")
    assert {condition["observedGeneration"] for condition in status["conditions"]} == {1}
    job_file = namespace.pods()["job-learner-0-2"]["metadata"]["annotations"]["rollcast.dev/job-file"]
    training = json.loads(job_file)["spec"]["training"]
    assert training == TRAINING["training"] | {"algorithm": {"ppo": {"clipRange": "wide"}}}
    set_pod_status(namespace, "job-learner-0-2", exited(0))
    assert (reconcile()["phase"], list(namespace.pods())) == ("Succeeded", ["job-learner-0-2"])


@pytest.mark.parametrize("rejoin", [True, False])
def test_a_learner_that_succeeded_and_was_removed_while_no_operator_ran_does_not_run_again(
    namespace, reconcile, rejoin, own_redis
):
    namespace.create("secrets", {"metadata": {"name": "redis"}, "stringData": {"url": own_redis.url}})
    spec = custom_program_spec(0, learner={"command": ["true"]}, redis={"urlSecret": {"name": "redis"}})
    namespace.submit(spec | {"faultTolerance": {"enableRejoin": rejoin}})
    reconcile()
    [container] = namespace.pods()["job-learner-0-1"]["spec"]["containers"]
    given = {one["name"]: one["value"] for one in container["env"] if "value" in one}
    environment = os.environ | given | {"ROLLCAST_REGISTRY": own_redis.url}
    subprocess.run([sys.executable, *container["command"][1:]], env=environment, check=True)
    namespace.delete("pods", "job-learner-0-1")
    assert (reconcile()["phase"], namespace.pods()) == ("Succeeded", {})


def test_an_operator_with_a_new_default_image_replaces_a_pod_with_the_pinned_one(namespace, reconcile):
    namespace.submit(custom_program_spec())
    pinned = reconcile()["defaultImage"]
    for name in namespace.pods():
        namespace.delete("pods", name)
    assert reconcile(default_image="example.org/runtime:next")["defaultImage"] == pinned
    components = [pod for name, pod in namespace.pods().items() if "redis" not in name]
    assert [pod["spec"]["containers"][0]["image"] for pod in components] == [pinned] * 3
