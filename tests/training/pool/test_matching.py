import pytest

from rollcast.training.pool.dispatcher import Worker
from rollcast.training.pool.matching import MatchingWorkers

SAME, OTHER, EVALUATOR = Worker("same", 1, 1, False), Worker("other", 1, 1, False), Worker("evaluator", 1, 1, True)


def matching(needed=1):
    rules = MatchingWorkers(needed, wait_seconds=30)
    rules.reference = {"NumPy arithmetic": "a"}
    assert [
        rules.record(one, {"NumPy arithmetic": mark}) for one, mark in ((SAME, "a"), (OTHER, "b"), (EVALUATOR, "b"))
    ] == [False, True, True]
    return rules


def test_workers_that_differ_are_left_out_while_enough_others_match():
    rules = matching()
    assert rules.usable({SAME, OTHER, EVALUATOR}, 2, now=0) == {SAME}
    assert rules.describe() == (
        "evaluator gets no tasks, because it differs from the learner in NumPy arithmetic (b against a). Nor do 1 more"
    )


@pytest.mark.parametrize(("ready", "needed", "expected_actors"), [({OTHER}, 1, 1), ({SAME, OTHER}, 2, 2)])
def test_they_are_used_at_once_if_no_other_actor_is_to_come(ready, needed, expected_actors):
    rules = matching(needed)
    assert (rules.usable(ready, expected_actors, now=0), rules.describe()) == (ready, "")


def test_an_absent_actor_is_waited_for_but_not_for_ever():
    rules = matching()
    assert [rules.usable({OTHER}, 2, now) for now in (100, 129)] == [set(), set()]
    assert rules.usable({SAME, OTHER}, 2, now=129) == {SAME}
    assert [rules.usable({OTHER}, 2, now) for now in (200, 229, 230)] == [set(), set(), {OTHER}]
    assert rules.usable({SAME, OTHER}, 2, now=231) == {SAME, OTHER}
