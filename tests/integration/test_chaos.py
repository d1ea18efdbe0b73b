"""A run under random faults ends with the weights of an undisturbed one. benchmarks/chaos.py tries many more."""

from dataclasses import replace

import pytest

from benchmarks.chaos import TICTACTOE, Case, chaotic_run, defects, quiet_run
from benchmarks.user_code import Reinforce
from tests.helpers.reference import final_policy
from tests.helpers.system import program

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("schedule", "case"),
    [
        (1, Case("CartPole-v1", policy_lag=0, normalize=False)),
        (2, Case("Pendulum-v1", policy_lag=1, normalize=True)),
        (5, Case(TICTACTOE, policy_lag=1, normalize=False)),
        # test_custom_code.py kills a job with a user's network and algorithm too, and test_modes.py a DQN job.
        pytest.param(4, Case("CartPole-v1", 0, False, algorithm="custom", user_network=True), marks=pytest.mark.repeat),
        pytest.param(3, Case("CartPole-v1", policy_lag=1, normalize=True, algorithm="dqn"), marks=pytest.mark.repeat),
    ],
)
def test_a_run_under_every_kind_of_fault_ends_like_an_undisturbed_one(tmp_path, monkeypatch, schedule, case):
    monkeypatch.setattr(Reinforce, "updates", 0)
    program("redis-server")
    undisturbed = quiet_run(case, tmp_path / "quiet")
    run = chaotic_run(case, schedule, tmp_path / "chaos")
    assert defects(run, undisturbed) == {}, run.output
    assert run.policy == undisturbed.policy == final_policy(case.spec(1)["training"])
    assert run.policy != final_policy(replace(case, seed=2).spec(1)["training"])
    assert len(run.resumed_at) == 2
    assert min(run.resumed_at) > 0
    assert run.status["restarts"]["job-learner-0"] == 2
    assert sum(run.status["restarts"].values()) == 4
