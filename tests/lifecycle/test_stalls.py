from rollcast.lifecycle.reports import Report
from rollcast.lifecycle.stalls import SilenceClock
from rollcast.lifecycle.status import Phase
from tests.lifecycle.test_supervision import LEARNER, running


def report(**fields):
    return Report(**{"incarnation": 1, "started": True, "number": 1, "steps": 64, "steps_per_second": 500} | fields)


def stalled_seconds(reports, times):
    clock = SilenceClock()
    return [clock.observe(one, now).stalled_seconds for one, now in zip(reports, times, strict=True)]


def test_a_report_that_stays_the_same_counts_as_a_stall():
    assert stalled_seconds([report()] * 3 + [report(number=2)], range(4)) == [0, 1, 2, 0]


def test_the_watchers_own_pause_does_not_count():
    assert stalled_seconds([report()] * 2, [0, 3600]) == [0, 2]


def test_a_learner_of_the_first_release_is_never_taken_for_frozen():
    assert stalled_seconds([report(number=None)] * 30, range(30)) == [0] * 30


def test_a_stall_shows_with_its_line_and_a_rate_of_0_until_it_is_over():
    supervisor = running()
    assert supervisor.settle(report=report(stalled_seconds=9)).reason == "Running"
    status = supervisor.settle(report=report(stalled_seconds=10, stalled_at="mine.py:7"))
    assert (status.phase, status.reason, status.progress.steps_per_second) == (Phase.RUNNING, "LearnerStalled", 0)
    assert status.message.endswith("It is at mine.py:7")
    status = supervisor.settle(report=report())
    assert (status.reason, status.progress.steps_per_second, status.restarts) == ("Running", 500, {})


def test_with_a_timeout_the_learner_is_restarted_once():
    supervisor = running(learnerTimeoutSeconds=30)
    assert supervisor.settle(report=report(stalled_seconds=29)).restarts == {}
    for _ in range(3):
        status = supervisor.settle(10, report=report(stalled_seconds=30))
    assert (status.restarts, status.components[LEARNER].incarnation) == ({LEARNER: 1}, 2)
