"""Several jobs share a quota and a node in a simulated cluster, which runs the real `turns` and `plan`."""

from collections import Counter
from dataclasses import dataclass, field, replace

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from rollcast.lifecycle.status import Phase, seconds_of, timestamp
from rollcast.lifecycle.supervision import BlockedReason
from rollcast.spec.cluster_status import QueueCause
from rollcast_operator.manifests.pods import component_pod, redis_pod, role_specs
from rollcast_operator.observe import observe
from rollcast_operator.plan import plan
from rollcast_operator.queueing.admission import POD_OVER_QUOTA, Grant, Priority, demand_of
from rollcast_operator.queueing.resources import PodSize, Quota, thousandths
from rollcast_operator.queueing.turns import UNLIMITED, Quotas, Turn, turns
from tests.cluster.client import custom_program_spec
from tests.cluster.pod_statuses import exited, running, unschedulable
from tests.operator.builders import CREATED, settings, stored_job

TICK, HOLD, WORK = 2, 8, 3


@dataclass
class Job:
    stored: object
    priority: int
    sizes: dict
    pods: dict = field(default_factory=dict)
    error: BlockedReason | None = None
    worked: int = 0

    @property
    def status(self):
        return self.stored.status

    def observed(self):
        return [observe(pod) for pod in self.pods.values()]

    def running(self, role):
        return sum(pod.role == role and pod.started and not pod.exit for pod in self.observed())


class Cluster:
    """A job ends once its whole core has run for some ticks. A deleted pod lingers for one."""

    def __init__(self, quota=None, node=None, *, quota_is_known=True):
        self.quota, self.node, self.quota_is_known = quota, node, quota_is_known
        self.jobs, self.started, self.now = {}, [], seconds_of(CREATED)
        self.settings = settings(operator={"holdSeconds": HOLD})

    def submit(self, actors=1, minimal=1, priority=0, **fields):
        policy = {"minimalPeers": minimal, "startupTimeoutSeconds": 30}
        name = f"job{len(self.jobs)}"
        stored = stored_job(custom_program_spec(actors, faultTolerance=policy, **fields), name=name, uid=name)
        sizes = {role: PodSize.of(spec) for role, spec in role_specs(stored, self.settings).items()}
        self.jobs[name] = Job(replace(stored, created=timestamp(self.now)), priority, sizes)
        return self.jobs[name]

    def used(self, *, placed=False):
        pods = [pod for job in self.jobs.values() for pod in job.observed()]
        return sum(not pod.terminated and (pod.has_node or not placed) for pod in pods)

    def demand(self, job):
        return demand_of(job.stored, job.observed(), job.sizes, Priority(job.priority), self.now)

    def tick(self, order=1):
        self.now += TICK
        jobs = list(self.jobs.values())[::order]
        demands = {job.stored.name: self.demand(job) for job in jobs}
        for job in jobs:
            if not job.status.finished or any(not pod.terminated for pod in job.observed()):
                self.reconcile(job, demands)
        for job in jobs:
            self.run_pods(job)
        for pod in (pod for job in jobs for pod in job.pods.values()):
            self.schedule(pod)

    def reconcile(self, job, demands):
        known = self.quota is not None and self.quota_is_known
        quotas = [Quota("q", {"pods": 1000 * self.quota}, {"pods": 1000 * self.used()})] if known else []
        turn = turns(demands.values(), {"team": Quotas(quotas)}, self.now, HOLD).get(
            ("team", job.stored.name), UNLIMITED
        )
        grant = Grant(turn, Priority(job.priority))
        planned = plan(job.stored, job.observed(), self.now, self.settings, apply_error=job.error, grant=grant)
        job.stored, job.error = job.stored.with_status(planned.status), None
        for pod in planned.delete:
            job.pods[pod.name]["metadata"]["deletionTimestamp"] = timestamp(self.now + 30)
        created = [redis_pod(job.stored, planned.start_redis, self.settings)] if planned.start_redis else []
        for pod in [*created, *(component_pod(job.stored, *one, self.settings) for one in planned.start)]:
            if self.quota is not None and self.used() >= self.quota:
                job.error = BlockedReason(POD_OVER_QUOTA, "exceeded quota: q")
                break
            pod["metadata"] |= {"uid": "1", "creationTimestamp": timestamp(self.now)}
            job.pods[pod["metadata"]["name"]] = pod
        demands[job.stored.name] = self.demand(job)

    def run_pods(self, job):
        job.pods = {name: pod for name, pod in job.pods.items() if not pod.get("lingered")}
        for pod in job.pods.values():
            pod["lingered"] = "deletionTimestamp" in pod["metadata"]
        minimal = job.stored.model.spec.fault_tolerance.minimal_peers
        if job.running("redis") and job.running("learner") and job.running("actor") >= minimal:
            self.started += [job.stored.name] * (job.worked == 0)
            job.worked += 1
            for pod in job.observed() if job.worked >= WORK else ():
                if pod.role == "learner" and not pod.exit:
                    job.pods[pod.name]["status"] = exited(0)

    def schedule(self, pod):
        if not (observe(pod).has_node or "deletionTimestamp" in pod["metadata"] or pod["spec"].get("schedulingGates")):
            fits = self.node is None or self.used(placed=True) < self.node
            pod["status"] = running() if fits else unschedulable("0/1 nodes are available: 1 Too many pods.")

    def until(self, condition, ticks=400, order=1):
        for _ in range(ticks):
            if condition():
                return
            self.tick(order)
        raise AssertionError({name: (job.status.phase, job.status.message) for name, job in self.jobs.items()})


JOBS = st.tuples(st.integers(1, 4), st.integers(0, 2), st.sampled_from([0, 0, 1]), st.integers(0, 3))
LIMITS = st.none() | st.integers(3, 7)


@given(st.lists(JOBS, min_size=2, max_size=5), LIMITS, LIMITS, st.booleans(), st.sampled_from([1, -1]), st.randoms())
@hypothesis_settings(derandomize=True, deadline=None, max_examples=40)
def test_every_job_that_fits_alone_succeeds_and_no_other_fails(jobs, quota, node, quota_is_known, order, random):
    """A quota that is not known stands for pods that a webhook makes larger than the operator expects."""
    cluster, fitting = Cluster(quota, node, quota_is_known=quota_is_known), []
    for minimal, spare, priority, ticks in jobs:
        job = cluster.submit(minimal + spare, minimal, priority)
        fitting += [job] * (minimal + 2 <= min(quota or 99, node or 99))
        for _ in range(ticks):
            cluster.tick(order)
        if (pods := job.pods) and random.random() < 0.3:
            del pods[random.choice(sorted(pods))]
    cluster.until(lambda: all(job.status.finished for job in fitting), order=order)
    expected = Counter({Phase.SUCCEEDED: len(fitting), Phase.PENDING: len(jobs) - len(fitting)})
    cluster.tick()
    assert Counter(job.status.phase for job in cluster.jobs.values()) == expected


@given(st.integers(5, 7), st.integers(1, 2), st.sampled_from(["quota", "node"]), st.sampled_from([1, -1]))
@hypothesis_settings(derandomize=True, deadline=None, max_examples=8)
def test_a_stream_of_small_jobs_does_not_starve_a_large_one(capacity, gap, limit, order):
    cluster = Cluster(**{limit: capacity})
    cluster.submit(actors=3)
    cluster.tick()
    large = cluster.submit(actors=capacity - 2, minimal=capacity - 2)
    while not large.worked:
        assert len(cluster.jobs) < 25
        cluster.submit()
        for _ in range(gap):
            cluster.tick(order)
    assert cluster.started.index("job1") <= 2  # A job that came before it was found short may have slipped in.


def test_jobs_start_by_priority_and_then_by_age_however_long_they_wait():
    cluster = Cluster(quota=3)
    for priority in (0, 0, 5, 0, 5, 0):
        cluster.submit(priority=priority)
        cluster.now += 1
    cluster.until(lambda: all(job.status.phase is Phase.SUCCEEDED for job in cluster.jobs.values()), order=-1)
    assert cluster.started == ["job2", "job4", "job0", "job1", "job3", "job5"]
    assert cluster.now - seconds_of(CREATED) > 2 * 30  # The startup timeout.


@pytest.mark.parametrize("limit", ["quota", "node"])
def test_spare_actors_fill_what_is_free_and_make_way_for_a_core(limit):
    cluster = Cluster(**{limit: 7})
    first = cluster.submit(actors=6)
    first.worked = -1000
    cluster.until(lambda: first.running("actor") == 5, ticks=3)
    second = cluster.submit()
    cluster.until(lambda: second.worked, ticks=8)
    assert first.status.phase is Phase.RUNNING and first.status.components["job0-learner-0"].incarnation == 1
    cluster.until(lambda: second.status.finished and first.running("actor") == 5, ticks=10)
    assert first.status.restarts == {}


def test_a_job_that_no_node_takes_keeps_only_its_pending_pod_and_starts_when_that_is_placed():
    cluster = Cluster(node=2)
    job = cluster.submit()
    cluster.until(lambda: job.status.queue and job.status.queue.shortage and job.status.queue.shortage.attempts)
    assert (job.status.reason, "can never fit" in job.status.message) == ("Queued", True)
    assert [pod.name for pod in job.observed() if not pod.deleting] == ["job0-actor-0-1"]
    cluster.node = 0
    for _ in range(2):
        cluster.tick()
    cluster.node = 3
    cluster.until(lambda: job.worked, ticks=5)


def test_a_job_that_once_found_the_nodes_taken_by_others_still_displaces_spare_actors():
    cluster = Cluster(node=0)
    older = cluster.submit(actors=3, minimal=3)
    cluster.until(lambda: "can never fit" in older.status.message)
    cluster.node, younger = 12, cluster.submit(actors=12)
    younger.worked = -1000
    cluster.jobs = {"job1": younger, "job0": older}  # So the younger job's pods are placed first.
    cluster.until(lambda: older.status.phase is Phase.SUCCEEDED, ticks=40)


def test_a_core_that_is_far_larger_than_the_cluster_blocks_no_job_though_another_runs_for_ever():
    cluster = Cluster(node=6)
    cluster.submit().worked = -1000
    cluster.tick()
    huge = cluster.submit(actors=12, minimal=12)
    cluster.until(lambda: huge.status.reason == "Queued")
    later = cluster.submit()
    cluster.until(lambda: later.status.phase is Phase.SUCCEEDED, ticks=30)


def test_a_job_that_has_run_for_long_and_loses_its_turn_gets_its_startup_timeout_anew():
    cluster = Cluster()
    job = cluster.submit()
    job.worked = -1000
    cluster.until(lambda: cluster.now > seconds_of(CREATED) + 40)
    options = {"apply_error": BlockedReason("Forbidden", "no"), "grant": Grant(Turn(QueueCause.PREEMPTED))}
    assert plan(job.stored, job.observed(), cluster.now, cluster.settings, **options).status.phase is Phase.PENDING


def test_a_gated_job_waits_beyond_its_startup_timeout_and_keeps_its_gated_pod():
    cluster = Cluster()
    job = cluster.submit(actor={"template": {"spec": {"schedulingGates": [{"name": "example.org/wait"}]}}})
    cluster.until(lambda: cluster.now > seconds_of(CREATED) + 60)
    assert (job.status.reason, job.status.queue.cause) == (
        "Queued",
        "Gate",
    ) and "example.org/wait" in job.status.message
    assert not job.running("learner")
    del job.pods["job0-actor-0-1"]["spec"]["schedulingGates"]
    cluster.until(lambda: job.status.phase is Phase.SUCCEEDED, ticks=10)


@pytest.mark.parametrize(
    ("text", "value"),
    [("100m", 100), ("2", 2000), ("1.5Ki", 1_536_000), ("1e3", 10**6), ("1E", 10**21), ("10u", 1), ("lots", 0)],
)
def test_a_quantity(text, value):
    assert thousandths(text) == value


def test_a_pod_is_charged_as_kubernetes_charges_it():
    def container(cpu, **fields):
        return {"resources": {"limits": {"cpu": cpu}}, **fields}

    spec = {"initContainers": [container(1, restartPolicy="Always"), container(4)], "containers": [container(2), {}]}
    pod = PodSize.of(spec | {"priorityClassName": "high"}, {"requests": {"cpu": "500m", "memory": "1"}})
    hard = {"cpu": "9", "requests.memory": "9", "limits.memory": "9", "pods": "9"}
    for values, charge in ((["high"], {"requests.cpu": 5000, "requests.memory": 3000, "pods": 1000}), (["low"], {})):
        selector = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": values}]}
        quota = {"metadata": {"name": "q"}, "spec": {"hard": hard, "scopeSelector": selector}}
        assert Quota.read(quota).charge(pod) == charge
