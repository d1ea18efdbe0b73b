"""What holds for several algorithms: they learn, alone and with several agents, and refuse what they cannot."""

import pytest

from rollcast.errors import UnfixableError
from tests.helpers.reference import (
    DQN,
    HARBOUR,
    IMPALA,
    PRIORITIZED_DQN,
    SAC,
    mean_return,
    returns_of,
    train,
    walk_training,
)


@pytest.mark.parametrize("algorithm", [DQN, PRIORITIZED_DQN, IMPALA], ids=["dqn", "rainbow", "impala"])
def test_it_learns_to_walk(algorithm):
    training = walk_training(algorithm=algorithm, policyLag=1, seed=1)
    assert mean_return(training, rounds=0) < 10
    assert mean_return(training) > 23


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("algorithm", [None, IMPALA], ids=["ppo", "impala"])
def test_agents_with_different_spaces_each_learn_their_part(algorithm, share):
    settings = {"algorithm": algorithm} if algorithm else {}
    training = walk_training(env=HARBOUR, agents={"share": share}, seed=5, **settings)
    before, after = returns_of(training, rounds=0), returns_of(training)
    assert max(before["boat_0"], before["boat_1"]) < -5
    assert min(after["boat_0"], after["boat_1"]) > -2
    assert after["keeper"] > -0.3


@pytest.mark.parametrize(
    ("algorithm", "env", "cause"),
    [
        (DQN, {"id": "Pendulum-v1"}, r"dqn needs Discrete actions; agent has Box\(\(1,\)"),
        (DQN, HARBOUR, "dqn needs Discrete actions; boat_0 has Box"),
        (SAC, {"id": "CartPole-v1"}, r"sac needs Box actions with finite bounds; agent has Discrete\(2\)"),
    ],
)
def test_an_algorithm_refuses_actions_that_it_cannot_learn(algorithm, env, cause):
    with pytest.raises(UnfixableError, match=cause):
        train(walk_training(algorithm=algorithm, env=env))


@pytest.mark.parametrize("algorithm", [PRIORITIZED_DQN, IMPALA], ids=["dqn", "impala"])
def test_a_loss_that_is_not_finite_is_refused(algorithm, monkeypatch, tmp_path):
    monkeypatch.setenv("TOY_FAULT", "step:3e38:64")
    monkeypatch.setenv("TOY_DIR", str(tmp_path))
    with pytest.raises(UnfixableError, match="the loss is NaN or infinite"):
        train(walk_training(algorithm=algorithm))
