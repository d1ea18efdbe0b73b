from dataclasses import replace
from itertools import permutations

import pytest

from rollcast.spec.training import Evaluation
from rollcast.training.learner.evaluations import Evaluations, Score, is_due
from tests.helpers.reference import train, walk_training


def test_the_first_version_past_each_multiple_and_the_last_are_due():
    assert list(train(walk_training(steps=400, evaluation={"everySteps": 150})).evaluations.pending) == [192, 320, 448]


def test_by_the_clock_a_version_is_due_once_the_interval_has_passed():
    assert [is_due(Evaluation(everySeconds=5), 0, 64, seconds) for seconds in (4.9, 5)] == [False, True]


@pytest.mark.parametrize(("stop_at", "reached_goal", "best"), [(None, None, Score(4, 9)), (5, "v2", Score(2, 5))])
def test_the_outcome_is_the_same_in_any_order_of_arrival(stop_at, reached_goal, best):
    for results in permutations({1: [0], 2: [4, 6], 3: [9], 4: [9]}.items()):
        evaluations = Evaluations(Evaluation(everySteps=1, stopAtReturn=stop_at), None)
        evaluations.pending = {steps: f"v{steps}" for steps in range(1, 5)}
        counted = [score.steps for result in results for score, _ in evaluations.record(*result)]
        assert (evaluations.reached_goal, evaluations.best[0], counted) == (
            reached_goal,
            best,
            list(range(1, best.steps + 1)),
        )


def test_by_the_clock_no_more_versions_are_pending_than_there_are_evaluators():
    weights = train(walk_training(), rounds=0).policies.latest
    evaluations = Evaluations(Evaluation(everySeconds=1), weights.spec)
    for update in range(1, 6):
        evaluations.start_if_due(replace(weights, steps=16 * update), 0, 2 * update, evaluators=2, final=False)
    assert list(evaluations.pending) == [16, 32]
