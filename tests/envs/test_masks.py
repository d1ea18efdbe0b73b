"""Action masks, from the environment to training, evaluation, `check`, the policy file and ONNX."""

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import rollcast
from rollcast.envs.determinism import DeterminismReport, check_determinism
from rollcast.envs.factory import EnvConfig
from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.envs.masks import flat_mask
from rollcast.models.onnx_export import export_onnx
from tests.helpers.awkward_envs import OneLegalAction, awkward
from tests.helpers.reference import DQN, IMPALA, final_policy, mean_return, train, walk_training
from tests.helpers.warnings import collected_warnings


def action_space(space):
    return spaces_of(type("Env", (), {"observation_space": Discrete(1), "action_space": space})).action


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (Discrete(3), [0, 1, 0], "010"),
        (Discrete(3), np.zeros(3), "111"),
        (MultiDiscrete([2, 3]), [True, False, False, True, True], "10011"),
        (MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([0, 0, 0])), "01111"),
        (MultiBinary(3), np.int8([0, 1, 2]), "100111"),
        (MultiBinary(2), np.array([True, False]), "1110"),
        (Dict(a=Discrete(2), b=Box(0, 1), c=Discrete(2)), {"c": [1, 0]}, "1110"),
        (Dict(a=Discrete(2), b=Box(0, 1), c=Discrete(2)), [0, 1, 1, 0], "0110"),
    ],
)
def test_every_form_of_a_mask_becomes_one_row(space, mask, allowed):
    assert "".join(str(int(flag)) for flag in flat_mask(action_space(space), mask)) == allowed


@pytest.mark.parametrize("mask", [[1, 0], [1, -1, 0], [1, np.nan, 0], "101", {"a": 1}])
def test_a_mask_that_does_not_fit_is_refused(mask):
    with pytest.raises(ValueError, match="should have 3 entries"):
        flat_mask(action_space(Discrete(3)), mask)


@pytest.mark.parametrize("where", ["info", "observation", "method"])
@pytest.mark.parametrize("actions", ["discrete", "multi", "bits", "mixed"])
def test_training_evaluation_and_check_take_only_legal_actions(where, actions):
    env = awkward("OneLegalAction", where=where, actions=actions)
    assert mean_return(walk_training(env=env, steps=128)) == 5
    assert check_determinism(EnvConfig(**env), seed=0, episodes=2, max_steps=9) == DeterminismReport(0, 0)


@pytest.mark.parametrize(
    "changes",
    [
        {"algorithm": DQN},
        {"algorithm": IMPALA},
        {"network": {"lstm": 4}},
        *({"env": awkward("one_legal_action_batch", where=where) | {"batched": True}} for where in ("info", "method")),
    ],
    ids=["dqn", "impala", "lstm", "batched", "batched-method"],
)
def test_masks_hold_with_every_algorithm_and_in_batches(changes):
    assert mean_return(walk_training(**{"env": awkward("OneLegalAction"), "steps": 256} | changes)) == 5


def test_taxi_is_masked_by_its_info():
    state = train(walk_training(env={"id": "Taxi-v4"}, steps=64))
    assert state.policies.spec.env_spec.groups[0].spaces.masked


def test_a_stored_policy_keeps_to_a_mask_and_warns_when_it_gets_none(tmp_path):
    (path := tmp_path / "policy.safetensors").write_bytes(
        final_policy(walk_training(env=awkward("OneLegalAction"), steps=64))
    )
    policy = rollcast.load_policy(path)
    with collected_warnings() as warnings:
        assert [policy.act([0], mask) for mask in np.eye(4)] == [1, 2, 3, 4]
        assert not warnings
        policy.act([0])
    assert "without one it may choose any action" in warnings[0]


@pytest.mark.parametrize("where", ["info", "observation"])
def test_an_exported_policy_keeps_to_the_mask_of_each_choice(where):
    state = train(walk_training(env=awkward("OneLegalAction", where=where, actions="multi"), steps=64))
    session = onnxruntime.InferenceSession(export_onnx(state.policies.latest))
    masks = np.int8([[0, 0, 1, 1, 0], [1, 0, 0, 0, 1]])
    inputs = {one.name: masks if "mask" in one.name else np.zeros((2, 1), "f4") for one in session.get_inputs()}
    assert len(inputs) == 2
    assert session.run(None, inputs)[0].tolist() == [[2, 0], [0, 1]]


def test_a_mask_that_appears_only_after_the_reset_is_warned_of(monkeypatch):
    monkeypatch.setattr(OneLegalAction, "reset", lambda self, seed: (np.zeros(1, "f4"), {}))
    monkeypatch.setattr(OneLegalAction, "step", lambda self, _: (np.zeros(1, "f4"), 0, 1, 0, {"action_mask": [1] * 4}))
    with collected_warnings() as warnings:
        train(walk_training(env=awkward("OneLegalAction"), steps=64))
    assert "gives action masks that this policy does not use" in warnings[0]
