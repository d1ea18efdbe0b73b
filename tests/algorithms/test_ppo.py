import math

import numpy as np
import pytest
import torch

from rollcast.algorithms.ppo import PPOSamples
from rollcast.interfaces import UpdateContext
from rollcast.models.obs_batch import ObsBatch
from rollcast.policies.policy import Policy
from tests.helpers.algorithms import MASKED, build, collect
from tests.helpers.reference import mean_return, train, walk_training


@pytest.mark.parametrize("lag", [0, 1])
def test_it_learns_box_actions_from_discrete_observations(lag):
    training = walk_training(env={"factory": "tests.helpers.toy_envs:ContinuousBandit"}, policyLag=lag, steps=6400)
    # With a standard deviation as wide as the bounds, clipping makes the best mean lie beyond the target.
    training["algorithm"]["ppo"]["initialLogStd"] = -1.5
    assert mean_return(training | {"steps": 1}) < -0.2
    assert mean_return(training) > -0.03


def test_it_learns_from_observations_offset_by_1000_once_they_are_normalized():
    training = walk_training(env={"factory": "tests.helpers.toy_envs:walk", "kwargs": {"offset": 1000}})
    assert mean_return(training) < 10
    assert mean_return(training | {"normalize": {"observations": True, "rewards": True}}) > 23


@pytest.mark.parametrize(("terminal", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_a_time_limit_bootstraps_and_a_terminal_state_does_not(terminal, value):
    algorithm = {"ppo": {"gamma": 0.9, "gaeLambda": 0, "learningRate": 0.02, "epochs": 4}}
    env = {"factory": "tests.helpers.toy_envs:ConstantReward", "kwargs": {"terminal": terminal}}
    state = train(walk_training(env=env, algorithm=algorithm, shards=1, envsPerShard=1, rolloutSteps=10, steps=1500))
    assert Policy(state.policies.latest).value([1]) == pytest.approx(value, rel=0.03)


@pytest.mark.parametrize(("steps", "minibatch"), [(1, 1), (1, 64), (3, 2)])
def test_a_minibatch_of_one_gives_no_nan(steps, minibatch):
    sizes = {"shards": 1, "envsPerShard": 1, "rolloutSteps": steps, "steps": 6, "network": {"hidden": []}}
    everything = {"observations": True, "rewards": True}
    state = train(walk_training(**sizes, normalize=everything, algorithm={"ppo": {"minibatchSize": minibatch}}))
    assert all(np.isfinite(array).all() for array in state.policies.latest.arrays[0].values())


def policy_step(ratio, advantage, clip_range=0.2, progress=0):
    """The policy loss of one transition with this probability ratio, its gradient at the action's logit, and whether
    the transition counts as clipped. The policy is uniform over three actions."""
    ppo = build(MASKED, {"ppo": {"clipRange": clip_range, "valueCoefficient": 0}}, network={"hidden": []})
    old_log_prob = torch.tensor([math.log(1 / 3 / ratio)])
    samples = PPOSamples(
        ObsBatch(torch.zeros(1, 2)), torch.tensor([advantage]), torch.tensor([0]), old_log_prob, torch.zeros(1)
    )
    loss, metrics = ppo.loss(samples, UpdateContext(0, 0, 1, progress, lambda: None))
    [gradient] = torch.autograd.grad(loss, ppo.networks.policy[0].bias)
    assert metrics["policyLoss"] == loss
    return loss.item(), gradient[0].item(), metrics["clipFraction"].item()


# Where it is not clipped, the gradient is -advantage x ratio x (1 - 1/3).
@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "gradient", "clipped"),
    [
        pytest.param(1.1, 2.0, -2.2, -2.2 * 2 / 3, 0, id="within the range"),
        pytest.param(0.9, -2.0, 1.8, 1.8 * 2 / 3, 0, id="within the range, bad action"),
        pytest.param(1.5, 2.0, -2.4, 0, 1, id="a good action is already likelier"),
        pytest.param(0.5, -2.0, 1.6, 0, 1, id="a bad action is already rarer"),
        pytest.param(0.5, 2.0, -1.0, -1.0 * 2 / 3, 1, id="a good action has become rarer"),
        pytest.param(1.5, -2.0, 3.0, 3.0 * 2 / 3, 1, id="a bad action has become likelier"),
    ],
)
def test_the_clip_stops_the_gradient_only_beyond_the_range_in_the_direction_of_the_advantage(
    ratio, advantage, loss, gradient, clipped
):
    assert policy_step(ratio, advantage) == pytest.approx((loss, gradient, clipped), abs=1e-5)


@pytest.mark.parametrize(("progress", "loss"), [(0, -1.4), (0.5, -1.25), (1, -1.1)])
def test_the_clip_range_follows_its_schedule(progress, loss):
    assert policy_step(2, 1.0, {"start": 0.4, "end": 0.1}, progress) == pytest.approx((loss, 0, 1), abs=1e-5)


def test_many_epochs_move_the_policy_far_less_with_the_clip_than_without():
    def divergence(clip_range):
        settings = {"clipRange": clip_range, "epochs": 60, "learningRate": 0.003}
        state = train(walk_training(algorithm={"ppo": settings}), rounds=0)
        return state.policies.update([collect(state, steps=32)])["approximateKl"]

    assert divergence(0.05) < divergence(100) / 10
