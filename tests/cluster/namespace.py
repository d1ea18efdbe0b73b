"""One test's namespace, with the waits that tests of jobs need."""

import secrets
import time

from rollcast.spec import labels
from tests.cluster.client import Client, training_job

TRAINING = {"training": {"env": {"id": "CartPole-v1"}, "steps": 1000, "algorithm": {"ppo": {}}}}
# The pods of a new job with two actors.
INITIAL_PODS = ("redis-1", "learner-0-1", "actor-0-1", "actor-1-1")


class Namespace(Client):
    """A new namespace that enforces the `restricted` Pod Security level, which every test's pods must then pass."""

    def __init__(self, kubeconfig, name=None, timeout=60, pause=0.05):
        super().__init__(kubeconfig, name or f"test-{secrets.token_hex(4)}")
        self.timeout, self.pause = timeout, pause
        enforced = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create("namespaces", {"metadata": {"name": self.namespace, "labels": enforced}})
        self.until(lambda: self.get("serviceaccounts", "default"), "the default service account")

    def until(self, condition, what, timeout=None):
        """Like `wait_until`, but gentler on the API server, and a timeout shows the jobs."""
        deadline = time.monotonic() + (timeout or self.timeout)
        while not (value := condition()):
            if time.monotonic() > deadline:
                state = self.kubectl("get", "trainingjobs,pods,events", "-o", "wide", check=False)
                raise AssertionError(f"timed out waiting for {what}\n{state}")
            time.sleep(self.pause)
        return value

    def submit(self, spec, name="job", **metadata):
        job = training_job(name, spec)
        return self.create("trainingjobs", job | {"metadata": job["metadata"] | metadata})

    def set_quota(self, **hard):
        self.create("resourcequotas", {"metadata": {"name": "tight"}, "spec": {"hard": hard}})
        self.until(lambda: self.get("resourcequotas", "tight")["status"].get("used"), "the quota to count")

    def wait_queued(self, cause, name="job"):
        """Returns the job's status once it waits for this cause."""

        def matching():
            return (status := self.status(name)).get("queue", {}).get("cause") == cause and status

        return self.until(matching, f"{name} to wait for {cause}")

    def condition(self, kind, name="job"):
        return next(one for one in self.status(name)["conditions"] if one["type"] == kind)

    def change(self, spec, name="job"):
        """Returns once the operator has seen the change."""
        generation = self.patch("trainingjobs", name, {"spec": spec})["metadata"]["generation"]
        return self.wait_status(name, observedGeneration=generation)

    def status(self, name="job"):
        return self.get("trainingjobs", name).get("status", {})

    def wait_status(self, name="job", timeout=None, **fields):
        def matching():
            status = self.status(name)
            if (
                status.get("phase") in ("Succeeded", "Failed")
                and fields.get("phase", status["phase"]) != status["phase"]
            ):
                raise AssertionError(f"{name} {status['phase']}: {status['reason']}: {status['message']}")
            return fields.items() <= status.items() and status

        return self.until(matching, f"{name} to have {fields}", timeout)

    def pods(self, name="job"):
        return self.find("pods", f"{labels.JOB}={name}")

    def wait_pods(self, *suffixes, name="job"):
        """Until the job has exactly these pods, such as "learner-0-1"."""
        wanted = {f"{name}-{suffix}" for suffix in suffixes}
        return self.until(lambda: [pods] if (pods := self.pods(name)).keys() == wanted else None, sorted(wanted))[0]

    def events(self, reason):
        return [event["message"] for event in self.find("events").values() if event.get("reason") == reason]
