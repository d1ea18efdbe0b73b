"""The operator dies between any two API calls, and is told of every change twice."""

import asyncio
import itertools
import json

import pytest

from rollcast_operator.controller.api import Api, credentials
from rollcast_operator.controller.reconciler import Reconciler
from rollcast_operator.controller.work_queue import Key
from rollcast_operator.settings import Settings
from tests.cluster.client import programs
from tests.cluster.namespace import TRAINING
from tests.cluster.pod_statuses import exited, write


class Death(BaseException):
    pass


class MortalApi(Api):
    """The real client, which dies once the server has carried out its last call."""

    calls_left = float("inf")

    async def request(self, *arguments, **options):
        if self.calls_left <= 0:
            raise Death
        self.calls_left -= 1
        answer = await super().request(*arguments, **options)
        if self.calls_left <= 0:
            raise Death
        return answer


def test_no_spare_pod_and_no_restart_counted_twice(control_plane, namespace, monkeypatch):
    kubeconfig, settings = control_plane.account_of("rollcast")
    settings = Settings.model_validate_json(settings)
    monkeypatch.setenv("KUBECONFIG", kubeconfig)

    async def die_and_recover(api, name, calls):
        key, died = Key(namespace.namespace, name), False
        api.calls_left = calls
        try:
            await Reconciler(api, settings, lambda key: None).reconcile(key)
        except Death:
            died = True
        api.calls_left = float("inf")
        successor = Reconciler(api, settings, lambda key: None)
        await successor.reconcile(key)
        await successor.reconcile(key)
        return died

    async def story(api, calls):
        name = f"job{calls}"

        def pods():
            return {pod.removeprefix(f"{name}-") for pod in namespace.pods(name)}

        namespace.submit(programs(storage={}), name)
        deaths = [await die_and_recover(api, name, calls)]
        assert pods() == {"redis-1", "learner-0-1", "actor-0-1", "actor-1-1"}

        write(namespace, f"{name}-actor-0-1", exited(1))
        namespace.delete("pods", f"{name}-actor-1-1")
        deaths.append(await die_and_recover(api, name, calls))
        assert pods() == {"redis-1", "learner-0-1", "actor-0-1", "actor-0-2", "actor-1-2"}
        assert namespace.status(name)["restarts"] == {f"{name}-actor-0": 1}

        write(namespace, f"{name}-learner-0-1", exited(0))
        deaths.append(await die_and_recover(api, name, calls))
        assert pods() == {"learner-0-1", "actor-0-1"}
        status = namespace.status(name)
        assert (status["phase"], status["restarts"]) == ("Succeeded", {f"{name}-actor-0": 1})
        return any(deaths)

    async def every_story():
        api = MortalApi(await credentials())
        try:
            for calls in itertools.count(1):
                if not await story(api, calls):
                    return calls
        finally:
            await api.close()

    assert asyncio.run(every_story()) > 10


def test_a_pass_that_read_an_old_status_does_nothing(control_plane, namespace, monkeypatch):
    """As when a deposed leader wakes up in the middle of a pass."""
    kubeconfig, settings = control_plane.account_of("rollcast")
    monkeypatch.setenv("KUBECONFIG", kubeconfig)

    class Overtaken(Api):
        async def find(self, *arguments, **query):
            namespace.patch("trainingjobs", "job", {"spec": {"suspend": True}})
            return await super().find(*arguments, **query)

    async def one_pass():
        api = Overtaken(await credentials())
        reconciler = Reconciler(api, Settings.model_validate_json(settings), lambda key: None)
        again_in = await reconciler.reconcile(Key(namespace.namespace, "job"))
        await api.close()
        return again_in

    namespace.submit(programs())
    assert asyncio.run(one_pass()) == 0
    assert (namespace.status(), namespace.pods()) == ({}, {})


@pytest.fixture
def reconcile(control_plane, namespace, monkeypatch):
    """One pass of a new operator, which is then gone. Returns the job's status."""
    kubeconfig, settings = control_plane.account_of("rollcast")
    monkeypatch.setenv("KUBECONFIG", kubeconfig)

    async def run(passes):
        api = Api(await credentials())
        reconciler = Reconciler(api, Settings.model_validate_json(settings), lambda key: None)
        for _ in range(passes):
            await reconciler.reconcile(Key(namespace.namespace, "job"))
        await api.close()
        return namespace.status()

    return lambda passes=1: asyncio.run(run(passes))


def test_a_namespace_can_be_deleted_while_no_operator_runs(namespace, reconcile):
    namespace.submit(programs(storage={}))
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


def test_a_started_job_that_no_longer_parses_says_so_and_is_not_failed(namespace, reconcile):
    namespace.submit({"training": TRAINING["training"] | {"algorithm": {"ppo": {"clipRange": "wide"}}}})
    patch_status(
        namespace, {"phase": "Running", "components": {"job-learner-0": {"state": "Running", "incarnation": 1}}}
    )
    status = reconcile()
    assert (status["phase"], status["reason"]) == ("Running", "InvalidSpec")
    assert {condition["observedGeneration"] for condition in status["conditions"]} == {1}
