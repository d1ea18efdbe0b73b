"""SAC: its targets, and how its target critics follow the critics."""

import math

import numpy as np
import pytest
import torch

from rollcast.algorithms import TwinCriticBatch
from rollcast.envs.spaces import Space, Spaces
from rollcast.models.obs_batch import ObsBatch
from rollcast.policies.weights import strip_prefix
from tests.helpers.algorithms import build
from tests.helpers.reference import SAC, mean_return, train, walk_training


def test_sac_learns_to_aim():
    training = walk_training(algorithm=SAC, env={"factory": "tests.helpers.toy_envs:ContinuousBandit"}, seed=3)
    assert mean_return(training, rounds=0) < -0.2
    assert mean_return(training) > -0.03


BOX = Spaces(Space("Box", (2,), "float32"), Space("Box", (1,), "float32", low=(-1,), high=(1,)))


def arrays_under(prefix, state):
    return {
        name: array.copy() for name, array in strip_prefix(f"algorithm/{prefix}.", state.to_checkpoint().arrays).items()
    }


@pytest.mark.parametrize("tau", [0.25, 1])
def test_after_each_gradient_step_both_target_critics_move_the_share_tau_toward_the_new_critics(tau):
    settings = {"tau": tau, "learningStarts": 0, "updatesPerStep": 1 / 64, "learningRate": 0.1, "batchSize": 32}
    document = walk_training(algorithm={"sac": settings}, env={"factory": "tests.helpers.toy_envs:ContinuousBandit"})
    states = [train(document, rounds=rounds) for rounds in range(4)]  # A round has one gradient step.
    targets, critics = ([arrays_under(prefix, state) for state in states] for prefix in ("target", "weights"))
    assert {name.partition(".")[0] for name in targets[0]} == {"critic", "critic2"}
    for name in targets[0]:
        assert np.array_equal(targets[0][name], critics[0][name])
        for step in (1, 2, 3):
            assert np.abs(critics[step][name] - critics[step - 1][name]).max() > 1e-3
            expected = (1 - tau) * targets[step - 1][name] + tau * critics[step][name]
            assert targets[step][name] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("target_values", [(10.0, 20.0), (20.0, 10.0)])
def test_the_td_target_uses_the_lower_target_critic_and_the_entropy_bonus(target_values):
    sac = build(BOX, {"sac": {"bufferSize": 1}}, network={"hidden": []})
    with torch.no_grad():
        sac.temperature["log"].fill_(math.log(2))
        for parameter in (*sac.networks.parameters(), *sac.target.module.parameters()):
            parameter.zero_()  # The online critics now give 0, and the actor the tanh of a standard normal.
        for critic, value in zip((sac.target.module.critic, sac.target.module.critic2), target_values, strict=True):
            critic[0].bias.fill_(value)
    # The second transition ends in a terminal state.
    following, noise = ObsBatch(torch.zeros(2, 2)), torch.zeros(2, 1)
    batch = TwinCriticBatch(None, None, None, torch.ones(2), following, torch.tensor([0.5, 0]), None, noise)
    log_prob = -0.5 * math.log(2 * math.pi)  # Without noise the action is 0, where tanh has a slope of 1.
    targets = sac.td_targets(batch, None)
    assert targets.tolist() == pytest.approx([1 + 0.5 * (10 - 2 * log_prob), 1], abs=1e-5)
