"""Sampled actions, batches and probabilities."""

import gymnasium
import numpy as np
import pytest

import rollcast
from rollcast.policies.policy import Policy, Team
from tests.helpers.reference import DQN, SAC, TICTACTOE, train, walk_training
from tests.helpers.space_envs import CompositeActionBandit, DictObservationBandit

OBSERVATION = np.array([0.3, 0.1])


def policy_of(rounds=3, **changes):
    return Policy(train(walk_training(**changes), rounds=rounds).policies.latest)


def test_sampled_actions_follow_the_probabilities_and_the_seed():
    policy = policy_of(rounds=15)
    probabilities = policy.probabilities(OBSERVATION)
    assert probabilities.sum() == pytest.approx(1) and 0.55 < probabilities.max() < 0.95
    assert probabilities.argmax() == policy.act(OBSERVATION)
    draws = []
    for seed in (1, 1, 2):
        policy.reset(seed=seed)
        draws.append([policy.act(OBSERVATION, sample=True) for _ in range(2000)])
    assert draws[0] == draws[1] != draws[2]
    assert np.mean(draws[0]) == pytest.approx(probabilities[1], abs=0.04)


def test_masked_actions_have_no_probability_and_are_never_sampled():
    team = Team(train(walk_training(env=TICTACTOE), rounds=1).policies.latest)
    observation = {"observation": np.zeros((3, 3, 2), np.int8), "action_mask": np.array([1, 0, 0] * 3, np.int8)}
    assert np.flatnonzero(team["player_1"].probabilities(observation)).tolist() == [0, 3, 6]
    assert {team.act({"player_1": observation}, sample=True)["player_1"] for _ in range(99)} == {0, 3, 6}


def test_dqn_is_sure_of_its_action_and_a_box_has_no_probabilities():
    policy = policy_of(algorithm=DQN)
    assert policy.probabilities(OBSERVATION)[policy.act(OBSERVATION, sample=True)] == 1
    policy = policy_of(algorithm=SAC, env={"factory": "tests.helpers.toy_envs:ContinuousBandit"})
    actions = policy.act_batch([0] * 50, sample=True)
    assert actions.shape == (50, 1, 2) and np.abs(actions).max() <= 1 and actions.std(axis=0).min() > 0.05
    with pytest.raises(ValueError, match="have no probabilities"):
        policy.probabilities(0)


@pytest.mark.parametrize("env", [DictObservationBandit, CompositeActionBandit])
def test_a_batch_from_a_vector_environment_gets_a_batch_that_it_takes(env):
    policy = policy_of(env={"factory": f"{env.__module__}:{env.__name__}"})
    vector, singles = gymnasium.vector.SyncVectorEnv([env] * 5), [env() for _ in range(5)]
    rewards = vector.step(policy.act_batch(vector.reset(seed=0)[0]))[1]
    assert rewards == pytest.approx([one.step(policy.act(one.reset(seed=n)[0]))[1] for n, one in enumerate(singles)])


def test_a_recurrent_policy_keeps_a_state_for_each_row_of_a_batch():
    policy = policy_of(env={"id": "Pendulum-v1"}, network={"hidden": [4], "lstm": 4})
    seen = np.ones(3, np.float32)
    first, second = policy.act(seen), policy.act(seen)
    with pytest.raises(ValueError, match="call reset"):
        policy.act_batch([seen, seen])
    policy.reset()
    policy.act_batch([seen, seen])
    actions = policy.act_batch([seen, seen], episode_starts=[True, False])
    assert first != second and actions == pytest.approx(np.array([first, second]), rel=1e-4)


def test_an_evaluation_can_sample_and_play_in_another_environment(tmp_path):
    def scores(name, **evaluation):
        training = walk_training(steps=640, evaluation={"everySteps": 320, **evaluation})
        training["env"]["kwargs"] = {"edge": 99}
        result = rollcast.run({"training": training}, tmp_path / name, debug=True)
        return [row["meanReturn"] for row in result.evaluations()], result.metrics()[-1]["weightsHash"]

    (plain, weights), sampled = scores("plain"), scores("sampled", sample=True)
    assert sampled == scores("again", sample=True) and sampled[1] == weights and sampled[0][-1] < plain[-1]
    assert 100 < scores("longer", env={"kwargs": {"length": 200}})[0][-1] <= 200
    other = {"factory": "tests.helpers.toy_envs:Walk", "kwargs": {"length": 2}}
    assert scores("other", env=other)[0][-1] <= 2
    with pytest.raises(rollcast.RunFailedError, match="but CartPole-v1 now has"):
        scores("misfit", env={"id": "CartPole-v1"})
