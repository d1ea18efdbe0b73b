"""A user's own algorithm."""

from pathlib import Path

import pytest

import rollcast
from examples.own_algorithm import awr
from rollcast.errors import UnfixableError
from tests.helpers.reference import mean_return, resumed, train, walk_training


def custom(name, **config):
    return walk_training(algorithm={"custom": {"name": name, "config": config, "gamma": 0.5}})


def test_the_example_is_short_and_learns():
    assert len(Path(awr.__file__).read_text().splitlines()) < 100
    assert mean_return(custom("examples.own_algorithm.awr:AWR", rate=0.01), rounds=30) >= 22  # At random, about 8.


@pytest.mark.parametrize("name", ["examples.own_algorithm.awr:AWR", "tests.helpers.custom_models:StatefulAlgorithm"])
def test_it_resumes_to_the_same_state_with_no_code_of_its_own(name, tmp_path):
    document = custom(name) | {"steps": 640}
    straight, again = train(document).to_checkpoint().arrays, resumed(document, 5, tmp_path).to_checkpoint().arrays
    assert {name: a.tobytes() for name, a in straight.items()} == {name: a.tobytes() for name, a in again.items()}


class Inspector(rollcast.CustomAlgorithm):
    def learn(self, batch):
        before, after = batch.observations.rows[:, 0], batch.next_observations.rows[:, 0]
        assert (batch.rewards == before + 1).all() and (after == before + 1)[~batch.terminated].all()
        assert (set(before[batch.terminated].tolist()), set(after[batch.truncated].tolist())) == ({0, 1}, {3, 4})
        advantages, returns = batch.advantages(0.0)
        target = batch.rewards + 0.5 * self.network.values(batch.next_observations) * ~batch.terminated
        assert returns.tolist() == pytest.approx(target.tolist(), abs=1e-5)
        assert (returns - advantages).tolist() == pytest.approx(
            self.network.values(batch.observations).tolist(), abs=1e-5
        )
        self.rows = len(batch)


def test_a_batch_has_whole_transitions():
    state = train(
        custom(f"{__name__}:Inspector") | {"env": {"factory": "tests.helpers.space_envs:StepCounter"}}, rounds=1
    )
    assert state.policies.algorithms[0].instance.rows == 64


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (
            custom("tests.helpers.custom_models:FailingAlgorithm", how="raise"),
            "(?s)FailingAlgorithm failed in learn.*ZeroDivisionError",
        ),
        (custom("tests.helpers.custom_models:FailingAlgorithm", how="nan"), r"NaN or infinite \(loss\) at step 64"),
        (custom("tests.helpers.custom_models:FailingAlgorithm", who=1), "(?s)could not be made.*'who'"),
        (custom("tests.helpers.custom_models:IrregularEncoder"), "should be a subclass of rollcast.CustomAlgorithm"),
        (custom("tests.helpers.custom_models:StatefulAlgorithm", keep=True), "cannot be saved: self.extra is a object"),
    ],
)
def test_a_mistake_in_it_ends_the_job_with_the_cause(document, cause):
    with pytest.raises(UnfixableError, match=cause):
        train(document, rounds=1)
