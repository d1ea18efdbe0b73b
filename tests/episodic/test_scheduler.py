import pytest

from rollcast import LinearParameterScheduler, Scheduler, TwoPhaseLinearParameterScheduler

LINE = {"parameter_names": ["epsilon"], "start_values": 1, "end_values": 0}


@pytest.mark.parametrize(("episodes", "values"), [(0, []), (1, [1]), (2, [1, 0]), (5, [1, 0.75, 0.5, 0.25, 0])])
def test_a_line_reaches_both_ends(episodes, values):
    assert list(LinearParameterScheduler(episodes, **LINE)) == [{"epsilon": value} for value in values]


def test_two_phases_meet_at_the_split():
    scheduler = TwoPhaseLinearParameterScheduler(
        5, parameter_names=["a", "b"], split_ep=2, start_values=[8, 0], mid_values=2, end_values=(0, 2)
    )
    assert [(params["a"], params["b"]) for params in scheduler] == [(8, 0), (5, 1), (2, 2), (1, 2), (0, 2)]


def test_a_checker_ends_the_schedule_for_good():
    scheduler = Scheduler(-1, lambda history: history[-1] == 2)
    for _ in scheduler:
        scheduler.record_performance(scheduler.current_ep)
    scheduler.record_performance(0)
    assert (scheduler.performance_history, list(scheduler)) == ([0, 1, 2, 0], [])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Scheduler(-1), "never end"),
        (lambda: Scheduler(2.5), "max_ep should be a whole number"),
        (lambda: LinearParameterScheduler(-1, any, **LINE), "max_ep should be a whole number from 0"),
        (lambda: LinearParameterScheduler(5, **LINE | {"parameter_names": "eps"}), "list of distinct names"),
        (lambda: LinearParameterScheduler(5, **LINE | {"end_values": [1, 2]}), "end_values should be"),
        (lambda: TwoPhaseLinearParameterScheduler(5, split_ep=5, mid_values=1, **LINE), "at most 4"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
