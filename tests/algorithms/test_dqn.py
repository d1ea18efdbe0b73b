"""DQN: its targets, its pace and its exploration."""

import numpy as np
import pytest
import torch

from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.models.obs_batch import ObsBatch
from rollcast.policies.policy import Policy
from rollcast.spec.algorithms import DQNSettings
from tests.helpers.algorithms import MASKED, build
from tests.helpers.reference import train, walk_training


@pytest.mark.parametrize(("terminal", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_dqn_bootstraps_at_a_time_limit_and_not_in_a_terminal_state(terminal, value):
    settings = {"gamma": 0.9, "nStep": 1, "learningStarts": 0, "targetUpdateSteps": 1, "batchSize": 512}
    algorithm = {"dqn": settings | {"learningRate": {"start": 0.05, "end": 0}, "updatesPerStep": 0.5}}
    env = {"factory": "tests.helpers.toy_envs:ConstantReward", "kwargs": {"terminal": terminal}}
    # Small rewards, for which the Huber loss is a plain square.
    sizes = {"shards": 1, "envsPerShard": 1, "rolloutSteps": 10, "steps": 1000, "rewardClip": {"max": 0.1}}
    state = train(walk_training(env=env, algorithm=algorithm, **sizes))
    assert Policy(state.policies.latest).value([1]) == pytest.approx(value / 10, rel=0.1)
    assert state.episodes.mean_return == 5  # The environment's own.


@pytest.mark.parametrize(("double", "target"), [(False, 1 + 0.5 * 20), (True, 1 + 0.5 * 10)])
def test_the_target_takes_the_best_allowed_action_of_the_right_network(double, target):
    dqn = build(MASKED, {"dqn": {"double": double}}, network={"hidden": []})
    dqn.networks.policy[0].bias.data = torch.tensor([2.0, 1, 3])
    dqn.target.module.policy[0].bias.data = torch.tensor([10.0, 20, 30])
    next_observations = ObsBatch(torch.zeros(1, 2), torch.tensor([[True, True, False]]))
    batch = ReplayBatch(None, None, torch.ones(1), next_observations, torch.tensor([0.5]), None)
    assert dqn.td_targets(batch, None).item() == target


def test_gradient_steps_keep_exact_pace_with_environment_steps():
    algorithm = {"dqn": {"updatesPerStep": 0.07, "learningStarts": 240}}
    arrays = train(walk_training(algorithm=algorithm, steps=640)).to_checkpoint().arrays
    assert arrays["algorithm/adam.steps.policy.0.weight"] == 28


def test_epsilon_follows_the_steps_or_for_ape_x_the_shard():
    def epsilon(shards, shard, steps, **exploration):
        settings = DQNSettings.model_validate({"exploration": exploration})
        return settings.epsilon(steps=steps, total_steps=6400, shard=shard, shards=shards)

    falling = [epsilon(4, 0, steps, start=1, end=0.2, fraction=0.5) for steps in (0, 1600, 3200, 6000)]
    assert falling == pytest.approx([1, 0.6, 0.2, 0.2])
    assert epsilon(4, 0, 0, fraction=0) == 0.05
    assert [epsilon(8, shard, 999, perShard=True) for shard in range(8)] == pytest.approx(0.4 ** np.arange(1, 9))
    assert epsilon(1, 0, 0, perShard=True) == 0.4
