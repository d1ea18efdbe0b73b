import json
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from rollcast.lifecycle.exits import Exit
from rollcast.lifecycle.reports import Report
from rollcast.lifecycle.status import ComponentState, Phase, Status
from rollcast.lifecycle.supervision import ObservedState, advance, exit_records, next_deadline
from rollcast.spec.validation import parse_job

LEARNER, ACTOR = "job-learner-0", "job-actor-0"


class FakeSupervisor:
    """A supervisor whose processes are entries in a dict."""

    def __init__(self, actors=2, **policy):
        self.policy, self.now, self.status = policy, 1000.0, Status()
        self.processes, self.starts = {}, Counter()
        self.change(actors)

    def change(self, actors, suspend=False):
        training = {"env": {"id": "x"}, "steps": 1, "algorithm": {"ppo": {}}}
        spec = {"training": training, "actor": {"replicas": actors}, "faultTolerance": self.policy, "suspend": suspend}
        head = {"apiVersion": "rollcast.dev/v1alpha1", "kind": "TrainingJob", "metadata": {"name": "job"}}
        self.job = parse_job(head | {"spec": spec})

    def current(self):
        keys = ((name, record.incarnation) for name, record in self.status.components.items())
        return {key[0]: self.processes[key] for key in keys if key in self.processes}

    def decide(self, report=None):
        status = advance(self.job, self.status, self.current(), self.now, report=report)
        self.status = Status.model_validate_json(json.dumps(status.document()))  # As after a restart.

    def act(self):
        wanted = {(name, record.incarnation) for name, record in self.status.components.items() if record.active}
        self.starts.update(wanted - self.processes.keys())
        self.processes = {key: self.processes.get(key, ObservedState()) for key in wanted}

    def settle(self, seconds=0, report=None):
        self.now += seconds
        for _ in range(2):
            self.decide(report)
            self.act()
        return self.status

    def end(self, name, exit):
        self.processes[name, self.status.components[name].incarnation] = ObservedState(False, exit)


def running(**options):
    supervisor = FakeSupervisor(**options)
    supervisor.settle(report=Report(incarnation=1, started=True))
    return supervisor


def test_a_job_is_pending_until_its_learner_has_its_peers_and_fails_at_the_startup_timeout():
    supervisor = FakeSupervisor(startupTimeoutSeconds=100)
    assert supervisor.settle().phase is Phase.PENDING
    assert next_deadline(supervisor.job, supervisor.status) == supervisor.now + 100
    assert (supervisor.settle(99).phase, supervisor.settle(1).reason) == (Phase.PENDING, "StartupTimeout")
    assert running(startupTimeoutSeconds=100).settle(1000).phase is Phase.RUNNING


def test_restarts_back_off_and_end_at_the_limit():
    supervisor, waits = running(maxRejoinTimes=4), []
    for _ in range(4):
        supervisor.end(LEARNER, Exit(1))
        supervisor.settle()
        waits.append((next_deadline(supervisor.job, supervisor.status) or supervisor.now) - supervisor.now)
        assert supervisor.settle(waits[-1]).components[LEARNER].state is ComponentState.RUNNING
    supervisor.end(LEARNER, Exit(1, error="the last line"))
    status = supervisor.settle()
    assert (waits, status.restarts, status.reason) == ([0, 1, 2, 4], {LEARNER: 4}, "RestartLimit")
    assert status.message == "job-learner-0 exited with code 1: the last line"
    assert supervisor.processes == {}


def test_ten_healthy_minutes_clear_the_count_but_not_the_total():
    supervisor = running(maxRejoinTimes=1)
    for _ in range(3):
        supervisor.end(LEARNER, Exit(1, ran_seconds=600))
        supervisor.settle()
    assert (supervisor.status.phase, supervisor.status.restarts) == (Phase.RUNNING, {LEARNER: 3})


def test_only_actors_that_failed_for_good_are_a_loss():
    supervisor = running(actors=3, minimalPeers=2)
    supervisor.end("job-actor-2", Exit(0))
    supervisor.end(ACTOR, Exit(64))
    assert supervisor.settle().phase is Phase.RUNNING
    assert {name for name, record in exit_records(supervisor.status).items() if record.final} == {ACTOR, "job-actor-2"}
    supervisor.end("job-actor-1", Exit(64))
    assert supervisor.settle().reason == "TooFewActors"


def test_the_report_of_a_superseded_learner_has_no_effect():
    supervisor = running()
    supervisor.end(LEARNER, Exit(disruption="node lost"))
    supervisor.settle()
    supervisor.settle(report=Report(incarnation=2, steps=10))
    assert supervisor.settle(report=Report(incarnation=1, steps=99)).progress.steps == 10


class Faults(RuleBasedStateMachine):
    """Exits, disruptions, scaling and suspending in any order, with a supervisor that may crash before it acts."""

    @initialize(limit=st.integers(0, 2), minimal=st.integers(1, 2))
    def start(self, limit, minimal):
        self.supervisor, self.limit = running(actors=3, maxRejoinTimes=limit, minimalPeers=minimal), limit
        self.crashes, self.fatal, self.final = Counter(), False, None

    @rule(pick=st.integers(0, 9), code=st.sampled_from([1, 1, 1, 137, 137, 0, 64, 65]), disrupted=st.booleans())
    def end(self, pick, code, disrupted):
        if names := sorted(name for name, observation in self.supervisor.current().items() if observation.running):
            name = names[pick % len(names)]
            self.supervisor.end(name, Exit(code, "evicted" if disrupted else None))
            self.crashes[name] += not disrupted and code in (1, 137)
            self.fatal |= not disrupted and (code in (64, 65) or (code == 0 and name == LEARNER))

    @rule(actors=st.integers(2, 5), suspend=st.sampled_from([False, False, True]))
    def edit(self, actors, suspend):
        self.supervisor.change(actors, suspend)

    @rule(seconds=st.sampled_from([0, 1, 60]))
    def decide_and_crash(self, seconds):
        self.supervisor.now += seconds
        self.supervisor.decide()

    @rule()
    def settle(self):
        supervisor = self.supervisor
        supervisor.settle()
        status = supervisor.settle(60)
        assert advance(supervisor.job, status, supervisor.current(), supervisor.now + 1) == status
        if status.finished or supervisor.job.spec.suspend:
            assert supervisor.processes == {}
            return
        for name in [LEARNER, *(f"job-actor-{index}" for index in range(supervisor.job.spec.actor.replicas))]:
            assert status.components[name].state in (
                ComponentState.RUNNING,
                ComponentState.FINISHED,
                ComponentState.FAILED,
            )
        assert len(supervisor.processes) <= 1 + supervisor.job.spec.actor.replicas

    @invariant()
    def nothing_is_started_or_counted_twice(self):
        status = self.supervisor.status
        assert set(self.supervisor.starts.values()) == {1}
        assert all(0 < total <= min(self.crashes[name], self.limit) for name, total in status.restarts.items())

    @invariant()
    def a_job_ends_only_for_a_cause_and_then_stays_ended(self):
        status = self.supervisor.status
        if status.finished:
            assert self.fatal or max(self.crashes.values()) > self.limit
            self.final = self.final or status
        assert self.final in (None, status)


TestFaults = Faults.TestCase
TestFaults.settings = settings(derandomize=True, deadline=None, database=None, max_examples=100, stateful_step_count=30)
