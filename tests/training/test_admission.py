from rollcast.training.admission import Admission
from rollcast.training.dispatcher import Worker

A, B, JUDGE = Worker("a"), Worker("b"), Worker("judge", evaluator=True)


def test_a_worker_is_ready_once_it_has_built_the_environment_and_until_its_connection_breaks():
    admission = Admission()
    admission.set_workers([A, B, JUDGE])
    tickets = {worker: ticket for ticket, worker in admission.probes(0)}
    assert (admission.probes(0), admission.ready) == ([], set())
    assert admission.passed(tickets[A]) and admission.passed(tickets[JUDGE])
    assert admission.actors == 1
    admission.set_workers([again := Worker("a", epoch=1), JUDGE])
    assert not admission.passed(tickets[B])
    assert (admission.ready, admission.actors, [worker for _, worker in admission.probes(0)]) == ({JUDGE}, 0, [again])


def test_failures_back_off_and_the_third_counts_the_actor_out_until_it_succeeds():
    admission = Admission()
    admission.set_workers([A])
    for tries, now in enumerate((0, 0, 1), 1):
        assert not admission.hopeless(1, lambda: 1)
        [(ticket, _)] = admission.probes(now)
        assert admission.failed(ticket, "no licence", now) == tries
    assert (admission.probes(2.9), admission.cause) == ([], "On a: no licence")
    assert [admission.hopeless(1, lambda: 1), admission.hopeless(1, lambda: 2)] == [True, False]
    assert admission.passed(admission.probes(3)[0][0])
    assert not admission.hopeless(1, lambda: 1)
