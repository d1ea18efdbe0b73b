"""Box actions whose bounds are far from -1 to 1."""

import numpy as np
import onnxruntime
import pytest

import rollcast
from rollcast.envs.action_scaling import with_action_scaling
from rollcast.envs.spaces import LARGEST, Space
from rollcast.models.onnx_export import export_onnx
from rollcast.policies.policy import Policy
from rollcast.policies.policy_file import encode_policy
from tests.helpers.awkward_envs import awkward
from tests.helpers.reference import IMPALA, SAC, env_config_of, train, walk_training
from tests.helpers.warnings import collected_warnings


@pytest.mark.parametrize(
    ("low", "high", "mode", "initial_std", "expected"),
    [
        (-1, 1, "auto", 1, None),
        (-2, 2, "auto", 1, None),
        (0, 1, "auto", 1, None),
        (-10, 10, "auto", 1, None),
        (-LARGEST, LARGEST, "always", 1, None),
        (4, 4, "auto", 1, None),
        (15, 30, "never", 1, None),
        (15, 30, "auto", 1, (22.5, 7.5)),
        (15, 30, "auto", 3, (22.5, 1)),
        (2, 3, "auto", 1, (2.5, 1)),
        (0, 100, "auto", 1, (50, 50)),
        (-0.01, 0.01, "auto", 1, (0, 0.01)),
        (-0.01, 0.01, "auto", 0.01, None),
        (7, LARGEST, "auto", 1, (8, 1)),
        (-2, 2, "always", 1, (0, 2)),
    ],
)
def test_only_a_box_that_a_gaussian_could_not_explore_is_scaled(low, high, mode, initial_std, expected):
    space = with_action_scaling(Space("Box", (1,), "float32", low=(low,), high=(high,)), mode, initial_std)
    assert (space.centre + space.scale or None) == expected


def test_wide_bounds_around_zero_are_warned_of():
    with collected_warnings() as warnings:
        with_action_scaling(Space("Box", (1,), "float32", low=(-500,), high=(500,)), "auto", 1)
    assert "network.actionScaling" in warnings[0]


@pytest.mark.parametrize("changes", [{}, {"algorithm": IMPALA}], ids=["ppo", "impala"])
def test_the_best_action_is_found_off_centre_and_survives_the_file_and_onnx(tmp_path, changes):
    state = train(walk_training(env=awkward("Thermostat", low=[15], high=[30], best=[21]), steps=8000, **changes))
    (path := tmp_path / "policy.safetensors").write_bytes(encode_policy(state.policies.latest, env_config_of(state)))
    [action] = rollcast.load_policy(path).act(0)
    assert action == pytest.approx(21, abs=0.7)
    session = onnxruntime.InferenceSession(export_onnx(state.policies.latest))
    assert session.run(None, {"observation": np.zeros(1, np.int64)})[0].item() == pytest.approx(action, abs=1e-4)


def test_sac_learns_beside_a_dimension_whose_bounds_are_equal():
    env = awkward("Thermostat", low=[-1, 4], high=[1, 4], best=[0.5, 4])
    policy = Policy(train(walk_training(env=env, algorithm=SAC, steps=6400)).policies.latest)
    assert policy.act(0) == pytest.approx([0.5, 4], abs=0.1)
