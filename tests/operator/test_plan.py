"""Hypothesis orders faults, changes of the spec, and passes that die half way."""

from collections import Counter

from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from rollcast.lifecycle.status import Phase, seconds_of, timestamp
from rollcast_operator.manifests.pods import component_pod, redis_pod
from rollcast_operator.observe import observe
from rollcast_operator.plan import REJECTION_PAUSE_SECONDS, plan
from tests.cluster.client import custom_program_spec
from tests.cluster.pod_statuses import exited, running
from tests.operator.builders import CREATED, TRAINING, settings, stored_job


class SimulatedCluster(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.spec, self.status, self.now = (
            custom_program_spec(faultTolerance={"maxRejoinTimes": 2}),
            None,
            seconds_of(CREATED),
        )
        self.settings = settings()
        self.pods = {}
        self.crashes = Counter()
        self.ended = None
        self.reconcile(calls=99)

    def make_plan(self):
        job = stored_job(self.spec, self.status)
        planned = plan(job, [observe(pod) for pod in self.pods.values()], self.now, self.settings)
        return planned.job, planned

    def pick(self, number):
        return self.pods[sorted(self.pods)[number % len(self.pods)]]

    @rule(calls=st.sampled_from([0, 1, 2, 3, 99]))
    def reconcile(self, calls):
        job, planned = self.make_plan()
        self.status = planned.status
        created = [redis_pod(job, planned.start_redis, self.settings)] if planned.start_redis else []
        created += [component_pod(job, component, number, self.settings) for component, number in planned.start]
        assert not (created and self.status.finished)
        for item in [*planned.delete, *created][:calls]:
            if isinstance(item, dict):
                assert item["metadata"]["name"] not in self.pods
                item["metadata"] |= {"uid": "1", "creationTimestamp": timestamp(self.now)}
                self.pods[item["metadata"]["name"]] = item
            else:
                self.pods[item.name]["metadata"]["deletionTimestamp"] = CREATED

    @precondition(lambda self: self.pods)
    @rule(number=st.integers(0, 20), outcome=st.sampled_from(["run", "evict", "delete", "vanish", 1, 1, 1, 0, 64, 65]))
    def something_happens_to_a_pod(self, number, outcome):
        pod = self.pick(number)
        observed = observe(pod)
        if outcome == "vanish":
            del self.pods[observed.name]
        elif outcome == "delete":
            pod["metadata"]["deletionTimestamp"] = CREATED
        elif observed.terminated:
            return
        elif outcome == "evict":
            pod["status"] = {"phase": "Failed", "reason": "Evicted"}
        elif outcome == "run" or observed.role == "redis":
            pod["status"] = running()
        else:
            pod["status"] = exited(outcome)
            self.crashes[observed.component] += outcome == 1 and not observed.deleting

    @rule(actors=st.integers(1, 3), suspend=st.sampled_from([False, False, True]))
    def the_spec_changes(self, actors, suspend):
        self.spec = self.spec | {"actor": self.spec["actor"] | {"replicas": actors}, "suspend": suspend}

    @rule(seconds=st.sampled_from([1, 5]))
    def time_passes(self, seconds):
        self.now += seconds

    @invariant()
    def only_crashes_are_counted_and_an_end_is_final(self):
        assert Counter(self.status.restarts) <= self.crashes
        assert self.ended in (None, self.status.phase)
        self.ended = self.status.phase if self.status.finished else None

    def teardown(self):
        """Left alone, it settles with one live pod for each active component, and then has nothing to write."""
        for _ in range(3):
            self.now += 5
            self.reconcile(calls=99)
        _, planned = self.make_plan()
        assert (planned.status, planned.start, planned.start_redis, planned.delete) == (self.status, [], None, [])
        pods = [observe(pod) for pod in self.pods.values()]
        active = [name for name, record in self.status.components.items() if record.active]
        redis = ["job-redis"] if self.status.phase in (Phase.PENDING, Phase.RUNNING) else []
        assert sorted(pod.component for pod in pods if not pod.exit) == sorted(active + redis)
        assert max(Counter(pod.component for pod in pods if not pod.deleting).values(), default=0) <= 2


TestSimulatedCluster = SimulatedCluster.TestCase
TestSimulatedCluster.settings = hypothesis_settings(
    derandomize=True, deadline=None, max_examples=100, stateful_step_count=40
)


def test_a_pod_that_its_node_rejects_is_replaced_after_a_pause():
    cluster = SimulatedCluster()
    cluster.pods["job-actor-0-1"]["status"] = {"phase": "Failed", "reason": "OutOfcpu"}
    _, planned = cluster.make_plan()
    assert (planned.start, planned.wake_at) == ([], cluster.now + REJECTION_PAUSE_SECONDS)
    cluster.now = planned.wake_at
    assert [(component.name, number) for component, number in cluster.make_plan()[1].start] == [("job-actor-0", 2)]


def starts(planned):
    return [f"{component.name}-{number}" for component, number in planned.start]


def test_no_actor_starts_while_the_learner_waits_out_its_backoff():
    cluster = SimulatedCluster()
    cluster.pods["job-learner-0-1"]["status"] = exited(1)
    cluster.reconcile(calls=99)
    cluster.pods["job-learner-0-2"]["status"] = exited(1)
    del cluster.pods["job-actor-1-1"]
    assert starts(cluster.make_plan()[1]) == []
    cluster.reconcile(calls=99)
    cluster.now += 2
    assert starts(cluster.make_plan()[1]) == ["job-learner-0-3", "job-actor-1-2"]


def test_a_crashed_pods_log_outlives_the_eviction_of_its_successor():
    cluster = SimulatedCluster()
    cluster.pods["job-actor-0-1"]["status"] = exited(1)
    cluster.reconcile(calls=99)
    cluster.now += REJECTION_PAUSE_SECONDS
    cluster.pods["job-actor-0-2"]["status"] = {"phase": "Failed", "reason": "Evicted"}
    assert [pod.name for pod in cluster.make_plan()[1].delete] == ["job-actor-0-2"]


def test_a_new_job_does_not_wait_for_the_terminating_pods_of_an_earlier_job_of_its_name():
    taken_names = {"job-redis-1", "job-learner-0-1", "job-learner-0-2"}
    planned = plan(
        stored_job(custom_program_spec(actors=1)), [], seconds_of(CREATED), settings(), taken_names=taken_names
    )
    assert (planned.start_redis, starts(planned)) == (2, ["job-learner-0-3", "job-actor-0-1"])
    assert planned.status.components["job-learner-0"].incarnation == 3


def test_an_operator_that_was_away_past_the_startup_timeout_listens_before_it_fails_the_job():
    spec, late = {"training": TRAINING}, seconds_of(CREATED) + 10_000
    job = stored_job(spec, plan(stored_job(spec), [], seconds_of(CREATED), settings()).status)
    waiting = plan(job, [], late, settings(), grace_until=late + 30)
    assert (waiting.status.phase, waiting.wake_at) == (Phase.PENDING, late + 30)
    assert plan(job, [], late + 30, settings(), grace_until=late + 30).status.reason == "StartupTimeout"


def test_scaling_down_to_an_actor_that_failed_for_good_starts_it_again():
    cluster = SimulatedCluster()
    cluster.pods["job-actor-0-1"]["status"] = exited(64)
    cluster.reconcile(calls=99)
    cluster.the_spec_changes(actors=1, suspend=False)
    _, planned = cluster.make_plan()
    assert (planned.status.finished, starts(planned)) == (False, ["job-actor-0-2"])


def test_a_pod_that_is_evicted_for_its_own_storage_limit_counts_as_a_failure():
    cluster = SimulatedCluster()
    for incarnation in (1, 2, 3):
        evicted = {"reason": "Evicted", "message": 'Usage of EmptyDir volume "run" exceeds the limit "1Gi".'}
        cluster.pods[f"job-learner-0-{incarnation}"]["status"] = exited(137, finished="2026-01-02T00:00:00Z") | evicted
        for _ in range(2):
            cluster.reconcile(calls=99)
            cluster.now += 5
    assert cluster.status.reason == "RestartLimit" and "limit on local storage: Usage of" in cluster.status.message


def test_istios_sidecar_gets_a_warning():
    cluster = SimulatedCluster()
    assert cluster.make_plan()[1].warnings == []
    cluster.pods["job-actor-0-1"]["spec"]["initContainers"] = [{"name": "istio-proxy"}]
    assert "sidecar.istio.io/inject" in cluster.make_plan()[1].warnings[0]
