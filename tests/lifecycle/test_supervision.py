import json
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from rollcast.lifecycle.exits import Exit
from rollcast.lifecycle.reports import Report
from rollcast.lifecycle.status import Phase, State, Status
from rollcast.lifecycle.supervision import Observation, advance, exit_records, next_deadline
from rollcast.spec.validation import parse_job

LEARNER, ACTOR = "job-learner-0", "job-actor-0"


class World:
    """A supervisor's driver, with processes that are entries in a dict."""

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
        self.status = Status.model_validate_json(json.dumps(status.document()))  # As after a restart of the driver.

    def act(self):
        wanted = {(name, record.incarnation) for name, record in self.status.components.items() if record.active}
        self.starts.update(wanted - self.processes.keys())
        self.processes = {key: self.processes.get(key, Observation()) for key in wanted}

    def settle(self, seconds=0, report=None):
        self.now += seconds
        for _ in range(2):
            self.decide(report)
            self.act()
        return self.status

    def end(self, name, exit):
        self.processes[name, self.status.components[name].incarnation] = Observation(False, exit)


def running(**options):
    world = World(**options)
    world.settle(report=Report(incarnation=1, started=True))
    return world


def test_a_job_is_pending_until_its_learner_has_its_peers_and_fails_at_the_startup_timeout():
    world = World(startupTimeoutSeconds=100)
    assert world.settle().phase is Phase.PENDING
    assert next_deadline(world.job, world.status) == world.now + 100
    assert (world.settle(99).phase, world.settle(1).reason) == (Phase.PENDING, "StartupTimeout")
    assert running(startupTimeoutSeconds=100).settle(1000).phase is Phase.RUNNING


def test_restarts_back_off_and_end_at_the_limit():
    world, waits = running(maxRejoinTimes=4), []
    for _ in range(4):
        world.end(LEARNER, Exit(1))
        world.settle()
        waits.append((next_deadline(world.job, world.status) or world.now) - world.now)
        assert world.settle(waits[-1]).components[LEARNER].state is State.RUNNING
    world.end(LEARNER, Exit(1, error="the last line"))
    status = world.settle()
    assert (waits, status.restarts, status.reason) == ([0, 1, 2, 4], {LEARNER: 4}, "RestartLimit")
    assert status.message == "job-learner-0 exited with code 1: the last line"
    assert world.processes == {}


def test_ten_healthy_minutes_clear_the_count_but_not_the_total():
    world = running(maxRejoinTimes=1)
    for _ in range(3):
        world.end(LEARNER, Exit(1, ran_seconds=600))
        world.settle()
    assert (world.status.phase, world.status.restarts) == (Phase.RUNNING, {LEARNER: 3})


def test_only_actors_that_failed_for_good_are_a_loss():
    world = running(actors=3, minimalPeers=2)
    world.end("job-actor-2", Exit(0))
    world.end(ACTOR, Exit(64))
    assert world.settle().phase is Phase.RUNNING
    assert {name for name, ending in exit_records(world.status).items() if ending.final} == {ACTOR, "job-actor-2"}
    world.end("job-actor-1", Exit(64))
    assert world.settle().reason == "TooFewActors"


def test_the_report_of_a_superseded_learner_has_no_effect():
    world = running()
    world.end(LEARNER, Exit(disruption="node lost"))
    world.settle()
    world.settle(report=Report(incarnation=2, steps=10))
    assert world.settle(report=Report(incarnation=1, steps=99)).progress.steps == 10


class Faults(RuleBasedStateMachine):
    """Exits, disruptions, scaling and suspending in any order, with a driver that may die before it acts."""

    @initialize(limit=st.integers(0, 2), minimal=st.integers(1, 2))
    def start(self, limit, minimal):
        self.world, self.limit = running(actors=3, maxRejoinTimes=limit, minimalPeers=minimal), limit
        self.crashes, self.fatal, self.final = Counter(), False, None

    @rule(pick=st.integers(0, 9), code=st.sampled_from([1, 1, 1, 137, 137, 0, 64, 65]), disrupted=st.booleans())
    def end(self, pick, code, disrupted):
        if names := sorted(name for name, observation in self.world.current().items() if observation.running):
            name = names[pick % len(names)]
            self.world.end(name, Exit(code, "evicted" if disrupted else None))
            self.crashes[name] += not disrupted and code in (1, 137)
            self.fatal |= not disrupted and (code in (64, 65) or (code == 0 and name == LEARNER))

    @rule(actors=st.integers(2, 5), suspend=st.sampled_from([False, False, True]))
    def edit(self, actors, suspend):
        self.world.change(actors, suspend)

    @rule(seconds=st.sampled_from([0, 1, 60]))
    def decide_and_die(self, seconds):
        self.world.now += seconds
        self.world.decide()

    @rule()
    def settle(self):
        world = self.world
        world.settle()
        status = world.settle(60)
        assert advance(world.job, status, world.current(), world.now + 1) == status
        if status.finished or world.job.spec.suspend:
            assert world.processes == {}
            return
        for name in [LEARNER, *(f"job-actor-{index}" for index in range(world.job.spec.actor.replicas))]:
            assert status.components[name].state in (State.RUNNING, State.FINISHED, State.FAILED)
        assert len(world.processes) <= 1 + world.job.spec.actor.replicas

    @invariant()
    def nothing_is_started_or_counted_twice(self):
        status = self.world.status
        assert set(self.world.starts.values()) == {1}
        assert all(0 < total <= min(self.crashes[name], self.limit) for name, total in status.restarts.items())

    @invariant()
    def a_job_ends_only_for_a_cause_and_then_stays_ended(self):
        status = self.world.status
        if status.finished:
            assert self.fatal or max(self.crashes.values()) > self.limit
            self.final = self.final or status
        assert self.final in (None, status)


TestFaults = Faults.TestCase
TestFaults.settings = settings(derandomize=True, deadline=None, database=None, max_examples=100, stateful_step_count=30)
