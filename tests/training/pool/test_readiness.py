from rollcast.training.pool.dispatcher import Worker
from rollcast.training.pool.readiness import Readiness

A, B, EVALUATOR = Worker("a"), Worker("b"), Worker("evaluator", evaluator=True)


def test_a_worker_is_ready_once_it_has_built_the_environment_and_until_its_connection_breaks():
    readiness = Readiness()
    readiness.set_workers([A, B, EVALUATOR])
    tickets = {worker: ticket for ticket, worker in readiness.start_probes(0)}
    assert (readiness.start_probes(0), readiness.ready) == ([], set())
    assert readiness.passed(tickets[A]) and readiness.passed(tickets[EVALUATOR])
    assert readiness.actors == 1
    readiness.set_workers([again := Worker("a", epoch=1), EVALUATOR])
    assert not readiness.passed(tickets[B])
    assert (readiness.ready, readiness.actors, [worker for _, worker in readiness.start_probes(0)]) == (
        {EVALUATOR},
        0,
        [again],
    )


def test_failures_back_off_and_the_third_counts_the_actor_out_until_it_succeeds():
    readiness = Readiness()
    readiness.set_workers([A])
    for tries, now in enumerate((0, 0, 1), 1):
        assert not readiness.cannot_reach(1, lambda: 1)
        [(ticket, _)] = readiness.start_probes(now)
        assert readiness.failed(ticket, "no licence", now) == tries
    assert (readiness.start_probes(2.9), readiness.last_error) == ([], "On a: no licence")
    assert [readiness.cannot_reach(1, lambda: 1), readiness.cannot_reach(1, lambda: 2)] == [True, False]
    assert readiness.passed(readiness.start_probes(3)[0][0])
    assert not readiness.cannot_reach(1, lambda: 1)
