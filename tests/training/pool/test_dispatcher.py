from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from rollcast.lifecycle.reports import ExitRecord
from rollcast.training.pool.dispatcher import EXIT_RECORD_SECONDS, Dispatcher, Worker
from rollcast.training.protocol import EvalTask, RolloutTask

A, B, C = map(Worker, "abc")


def open_round(dispatcher, shards, number):
    dispatcher.rebalance()
    for shard in range(shards):
        dispatcher.submit(RolloutTask(shard, number))


def dispatcher_of(shards, *workers):
    dispatcher = Dispatcher(shards)
    dispatcher.set_workers(workers, 0)
    open_round(dispatcher, shards, 0)
    return dispatcher


def finish_round(dispatcher):
    assignments = dispatcher.assign(0)
    assert all(dispatcher.finish(assignment.ticket) for assignment in assignments)
    return assignments


def test_shards_stay_where_they_live_and_a_new_actor_gets_its_share_at_the_next_round():
    dispatcher = dispatcher_of(6, A, B)
    assert Counter(assignment.worker for assignment in finish_round(dispatcher)) == {A: 3, B: 3}
    open_round(dispatcher, 6, 1)
    dispatcher.set_workers([A, B, C], 0)
    assert not any(assignment.moved for assignment in finish_round(dispatcher))
    open_round(dispatcher, 6, 2)
    assert [assignment.worker for assignment in finish_round(dispatcher) if assignment.moved] == [C, C]


def test_an_actor_is_told_to_close_the_shards_that_left_it():
    dispatcher = dispatcher_of(4, A)
    finish_round(dispatcher)
    dispatcher.set_workers([A, B], 0)
    open_round(dispatcher, 4, 1)
    assert [(a.worker, a.release) for a in finish_round(dispatcher)] == [(A, (2, 3)), (A, ()), (B, ()), (B, ())]


def test_in_async_mode_a_slow_actor_gets_no_backlog_and_only_idle_shards_move():
    dispatcher = Dispatcher(8)
    dispatcher.set_workers([A, B], 0)
    assert dispatcher.available_shards(range(8), depth=2) == [0, 1, 2, 3]
    for shard in (0, 6):  # Both are A's.
        dispatcher.submit(RolloutTask(shard, 0))
    assert [(a.worker, a.moved) for a in dispatcher.assign(0)] == [(A, True)] * 2
    assert dispatcher.available_shards([1, 2, 3, 4, 5, 7], depth=2) == [1, 3]
    dispatcher.set_workers([A, B, C, Worker("d")], 0)
    dispatcher.rebalance()
    assert sorted(dispatcher.available_shards([1, 2, 3, 4, 5, 7], depth=2)) == [1, 2, 3, 4, 5, 7]


def test_a_lost_actors_shards_go_to_the_others_at_once_and_its_late_answers_do_not_count():
    dispatcher = dispatcher_of(4, A, B)
    theirs = [assignment for assignment in dispatcher.assign(0) if assignment.worker == A]
    dispatcher.set_workers([B], 0)
    assert [(a.task, a.worker, a.moved) for a in dispatcher.assign(0)] == [(a.task, B, True) for a in theirs]
    assert [dispatcher.finish(assignment.ticket) for assignment in theirs] == [None, None]


def test_a_failed_task_is_tried_elsewhere_and_the_third_failure_ends_the_job():
    dispatcher, tried = dispatcher_of(1, A, B, C), []
    for now in (0, 10, 20):
        assert dispatcher.failure is None
        [assignment] = dispatcher.assign(now)
        tried.append(assignment.worker)
        dispatcher.fail(assignment.ticket, "Traceback", now)
    assert (tried, dispatcher.failure) == ([A, B, C], "round 0 of shard 0 failed 3 times in a row. On c: Traceback")


def test_a_task_that_kills_its_workers_takes_three_and_no_more():
    workers = [Worker(f"w{index}") for index in range(9)]
    dispatcher, dead = dispatcher_of(1, *workers), []
    while assignments := dispatcher.assign(0):
        dead.append(assignments[0].worker)
        dispatcher.set_workers(set(workers) - set(dead), 0)
    assert (len(dead), dispatcher.failure) == (3, None)
    dispatcher.record_exits(
        {w.name: ExitRecord(incarnation=1, final=False, own_fault=True, cause="SIGSEGV") for w in dead}
    )
    assert dispatcher.failure.endswith("SIGSEGV")


def test_kills_and_freezes_never_fail_the_job():
    dispatcher = dispatcher_of(1, A)
    for count in range(1, 20):
        assert len(dispatcher.assign(count * EXIT_RECORD_SECONDS)) == 1
        dispatcher.set_workers([Worker("a", 1 + count // 2, epoch=count)], count * EXIT_RECORD_SECONDS)
        dispatcher.record_exits({"a": ExitRecord(incarnation=count // 2, final=False, own_fault=False)})
    assert dispatcher.failure is None


def test_evaluations_go_to_the_least_busy_evaluator_else_to_actors():
    evaluators = [Worker(name, evaluator=True) for name in "xy"]
    dispatcher = dispatcher_of(2, A, *evaluators)
    for steps in (1, 2):
        dispatcher.submit(EvalTask(steps, None, 1, 1))
    assert [assignment.worker for assignment in dispatcher.assign(0)] == [A, A, *evaluators]
    dispatcher.set_workers([A], 0)
    assert [(a.task.steps, a.worker) for a in dispatcher.assign(0)] == [(1, A), (2, A)]


class Faults(RuleBasedStateMachine):
    """Workers come, go, fail and answer late in any order. Each keeps track of the shards that it really has."""

    @initialize(shards=st.integers(1, 5))
    def start(self, shards):
        self.dispatcher, self.shards, self.now, self.round, self.epochs = Dispatcher(shards), shards, 0.0, 0, 0
        self.queues, self.environments, self.stale = {}, {}, []
        self.finished, self.failures = Counter(), Counter()
        open_round(self.dispatcher, shards, 0)

    @rule(name=st.sampled_from("abcd"))
    def connect(self, name):
        self.epochs += 1
        self.lose(name, own_fault=False)
        self.queues[Worker(name, self.epochs, self.epochs)] = []
        self.dispatcher.set_workers(self.queues, self.now)

    @rule(name=st.sampled_from("abcd"), own_fault=st.booleans())
    def lose(self, name, own_fault):
        for worker in [worker for worker in self.queues if worker.name == name]:
            queue = self.queues.pop(worker)
            self.stale += queue
            self.failures.update(assignment.task for assignment in queue[:own_fault])
            self.dispatcher.set_workers(self.queues, self.now)
            self.dispatcher.record_exits(
                {name: ExitRecord(incarnation=worker.incarnation, final=False, own_fault=own_fault)}
            )

    @rule(seconds=st.sampled_from([0, 10]))
    def assign(self, seconds):
        self.now += seconds
        for assignment in self.dispatcher.assign(self.now):
            self.queues[assignment.worker].append(assignment)

    @rule(pick=st.integers(0, 3), fails=st.sampled_from([False, False, False, True]))
    def answer(self, pick, fails):
        if not (busy := [queue for queue in self.queues.values() if queue]):
            return
        ticket, task, worker, moved, release = assignment = busy[pick % len(busy)].pop(0)
        for shard in release:
            self.environments.pop((worker, shard), None)
        assert moved or self.environments.pop((worker, task.shard)) == task.round
        self.stale.append(assignment)
        if fails:
            self.failures[task] += 1
            assert self.dispatcher.fail(ticket, "error", self.now) == task
            return
        self.environments[worker, task.shard] = task.round + 1
        self.finished[self.dispatcher.finish(ticket)] += 1
        if self.finished.total() == (self.round + 1) * self.shards:
            self.round += 1
            open_round(self.dispatcher, self.shards, self.round)

    @rule()
    def answer_late(self):
        for assignment in self.stale:
            assert self.dispatcher.finish(assignment.ticket) is None
            assert self.dispatcher.fail(assignment.ticket, "error", self.now) is None

    @rule()
    def no_more_faults(self):
        """With one worker and no more faults, rounds complete, and the second is shared out evenly."""
        if self.queues and not self.dispatcher.failure:
            for goal in (self.round + 1, self.round + 2):
                self.assign(10)
                loads = [len(queue) for queue in self.queues.values()]
                for _ in range(sum(loads)):
                    self.answer(0, fails=False)
                assert self.round == goal
            assert max(loads) - min(loads) <= 1

    @invariant()
    def each_round_of_each_shard_counts_once(self):
        assert set(self.finished.values()) <= {1}
        assert all(RolloutTask(shard, n) in self.finished for n in range(self.round) for shard in range(self.shards))
        out = [assignment.task for queue in self.queues.values() for assignment in queue]
        assert len(out) == len(set(out))

    @invariant()
    def the_job_fails_exactly_at_the_third_failure_of_a_task(self):
        assert bool(self.dispatcher.failure) == (max(self.failures.values(), default=0) >= 3)


TestFaults = Faults.TestCase
TestFaults.settings = settings(derandomize=True, deadline=None, database=None, max_examples=150, stateful_step_count=40)
