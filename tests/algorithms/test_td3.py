import numpy as np
import pytest
import torch

from rollcast.algorithms.off_policy import ReplayBatch
from rollcast.envs.spaces import Space, Spaces
from rollcast.policies.heads import Deterministic
from tests.helpers.algorithms import build
from tests.helpers.reference import mean_return, train, walk_training

SPACES = Spaces(Space("Box", (1,), "float32"), Space("Box", (1,), "float32", low=(0.0,), high=(4.0,)))
BANDIT = {"factory": "tests.helpers.toy_envs:ContinuousBandit"}
TD3 = {"learningStarts": 128, "updatesPerStep": 0.25, "learningRate": 0.01, "batchSize": 32}


@pytest.mark.parametrize("on_core", [True, False])
def test_the_target_is_that_of_a_calculation_by_hand(on_core):
    """The target actor gives tanh(s), and the target critics give s + a and 2a. The online networks are random."""
    td3 = build(SPACES, {"td3": {"targetNoise": 0.2, "targetNoiseClip": 0.5}}, on_core=on_core, network={"hidden": []})
    state = td3.state_dict()
    for name, weight in {"target_actor.policy": [1], "target.critic": [1, 1], "target.critic2": [0, 2]}.items():
        state.arrays |= {f"{name}.0.weight": np.float32([weight]), f"{name}.0.bias": np.zeros(1, np.float32)}
    td3.load_state_dict(state)
    following = td3.obs_batch(np.float32([[0], [0], [20], [0]]))
    noise, returns, discounts = (
        td3.tensor(np.float32(x)) for x in ([[1], [-9], [1], [1]], [1, 2, 3, 4], [0.5] * 3 + [0])
    )
    batch = ReplayBatch(following, None, returns, following, discounts, np.arange(4))
    if on_core:
        targets = td3.td_targets(batch, noise)
    else:
        with torch.no_grad():
            targets = td3.td_targets(td3.prepare(batch, np.random.default_rng(0))._replace(next_noise=noise), None)
    # The actions are 0.2, -0.5 (the noise is clipped), 1 (the action is clipped), and unused after a terminal state.
    assert targets.tolist() == pytest.approx([1 + 0.5 * 0.2, 2 + 0.5 * -1, 3 + 0.5 * 2, 4])


def test_the_actor_and_the_targets_wait_for_the_delay():
    document = walk_training(env=BANDIT, algorithm={"td3": TD3 | {"updatesPerStep": 1 / 64, "policyDelay": 3}})
    arrays = [train(document, rounds=rounds).to_checkpoint().arrays for rounds in (2, 4, 5)]

    def changes(name):
        return [not np.array_equal(arrays[0][f"algorithm/{name}"], later[f"algorithm/{name}"]) for later in arrays[1:]]

    assert changes("weights.critic2.0.bias") == [True, True]
    for name in ("weights.policy.0.bias", "target.critic.0.bias", "target_actor.policy.0.bias"):
        assert changes(name) == [False, True]


def test_the_noise_is_in_half_ranges_and_follows_its_schedule():
    actions, _ = Deterministic(SPACES.action).sample(np.zeros((9999, 1), np.float32), 0, np.random.default_rng(0), 0.1)
    assert (actions.mean(), actions.std()) == pytest.approx((2, 0.2), abs=0.01)
    algorithm = {"td3": TD3 | {"explorationNoise": {"start": 0.6, "end": 0}}}
    scheduler = train(walk_training(env=BANDIT, algorithm=algorithm, steps=192), rounds=1).scheduler
    assert [task.noise for task in scheduler.next_rollouts([0])] == pytest.approx([0.4])


def test_it_learns_a_bandit():
    settings = TD3 | {"learningRate": 0.003, "criticLearningRate": 0.02, "explorationNoise": 0.3}
    assert mean_return(walk_training(env=BANDIT, algorithm={"td3": settings})) > -0.03  # At random, it is -1.
