"""The effect of each setting that tests/core/test_gradients.py only holds equal between the core and torch."""

import numpy as np
import pytest
import torch

import rollcast
from rollcast.algorithms.minibatches import minibatches
from rollcast.models.dist_context import SINGLE_LEARNER
from rollcast.models.onnx_export import export_onnx
from rollcast.spec.loader import job_from
from rollcast.spec.problems import JobError
from rollcast.spec.schedules import PiecewiseSchedule, value_at
from tests.helpers.algorithms import MASKED, build, collect
from tests.helpers.reference import SAC, mean_return, save_policy, train, walk_training

BANDIT = {"factory": "tests.helpers.toy_envs:ContinuousBandit"}


def one_update(algorithm, **changes):
    """Returns the metrics of a job's first update, and its weights before and after."""
    state = train(walk_training(algorithm=algorithm, **changes), rounds=0)
    before = state.policies.latest.arrays[0]
    return state.policies.update([collect(state, steps=32)]), before, state.policies.latest.arrays[0]


def test_a_piecewise_schedule_joins_its_points_and_can_jump():
    schedule = PiecewiseSchedule(points=[[0.1, 4], [0.5, 2], [0.5, 9], [0.75, 1]])
    assert [value_at(schedule, at) for at in (0, 0.3, 0.5, 0.625, 1)] == pytest.approx([4, 3, 9, 5, 1])


@pytest.mark.parametrize(("points", "cause"), [([[1, 1], [0, 1]], "in the order"), ([[1000, 1]], "at most 1")])
def test_points_that_make_no_schedule_are_refused(points, cause):
    with pytest.raises(JobError, match=f"algorithm.ppo.learningRate.points: .*{cause}"):
        job_from({"training": walk_training(algorithm={"ppo": {"learningRate": {"points": points}}})})


@pytest.mark.parametrize(("target", "steps"), [(1e-4, 2), (100, 10)])
def test_the_target_kl_ends_an_update_early(target, steps):
    assert one_update({"ppo": {"targetKl": target, "learningRate": 0.05}})[0]["minibatches"] == steps


def test_a_clipped_value_stops_moving():
    free, clipped = (
        one_update({"ppo": {"learningRate": 0.01, "epochs": 50} | one})[0] for one in ({}, {"valueClipRange": 0.01})
    )
    assert clipped["valueLoss"] > 1.5 * free["valueLoss"]


def test_advantages_can_stay_as_they_are():
    [only] = minibatches(np.arange(4.0), None, 4, 4, 1, SINGLE_LEARNER, np.random.default_rng(0), standardize=False)
    assert only.advantages.tolist() == only.rows.tolist()


@pytest.mark.parametrize("on_core", [True, False])
def test_weights_can_start_uniform_and_the_critic_can_have_its_own_size(on_core):
    network = {"hidden": [16], "criticHidden": [5, 7]}
    weights = build(MASKED, {"ppo": {"orthogonalInit": False}}, on_core=on_core, network=network).weights()
    assert 0.15 < np.abs(weights["policy.1.weight"]).max() <= 16**-0.5
    assert [weights[f"critic.{index}.weight"].shape for index in range(3)] == [(5, 2), (7, 5), (1, 7)]


def test_weight_decay_shrinks_weights_whose_steps_a_large_epsilon_has_stopped():
    ppo = {"epochs": 1, "learningRate": 0.1, "weightDecay": 2, "adamEpsilon": 1, "maxGradNorm": 1e-6}
    _, before, after = one_update({"ppo": ppo})
    assert after["policy.0.weight"] == pytest.approx(0.8 * before["policy.0.weight"], abs=1e-6)


def test_the_critics_can_have_their_own_rate_and_the_entropy_coefficient_can_be_fixed():
    sac = SAC["sac"] | {"learningStarts": 0, "criticLearningRate": 0, "entropyCoefficient": 0.3}
    metrics, before, after = one_update({"sac": sac}, env=BANDIT)
    assert {name.split(".")[0] for name in before if not np.array_equal(before[name], after[name])} == {"policy"}
    assert metrics["entropyCoefficient"] == pytest.approx(0.3)


@pytest.mark.parametrize(("target", "rises"), [(5, True), (-5, False)])
def test_the_entropy_coefficient_follows_its_target(target, rises):
    metrics = one_update(
        {"sac": SAC["sac"] | {"learningStarts": 0, "targetEntropy": target, "updatesPerStep": 1}}, env=BANDIT
    )[0]
    assert (metrics["entropyCoefficient"] > 1) == rises


@pytest.mark.parametrize("activation", ["elu", "silu"])
def test_a_network_with_layer_normalization_learns_and_acts_as_torch_and_onnx_do(tmp_path, activation):
    network = {"hidden": [16, 8], "activation": activation, "layerNorm": True}
    document = walk_training(network=network)
    assert mean_return(document) > 20
    state = train(document, rounds=5)
    reference = build(state.policies.spec.env_spec.groups[0].spaces, {"ppo": {}}, network=network)
    reference.load_weights(state.policies.latest.arrays[0], 0)
    with torch.no_grad():
        value = reference.networks.values(reference.obs_batch(np.array([[0.5, 0.2]]))).item()
    assert rollcast.load_policy(save_policy(state, tmp_path)).value([0.5, 0.2]) == pytest.approx(value, abs=1e-5)
    assert export_onnx(state.policies.latest)
