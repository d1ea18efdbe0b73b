import numpy as np
import onnxruntime
import pytest

from rollcast.envs import nesting
from rollcast.envs.factory import make_env
from rollcast.errors import UnfixableError
from rollcast.models.onnx_export import export_onnx
from rollcast.policies.policy import Policy
from tests.helpers.reference import DQN, SAC, TICTACTOE, env_config_of, train, walk_training
from tests.models.test_networks import CASES, PPO, space_env

EXPORTED = CASES | {
    "offset": {"env": {"factory": "tests.helpers.toy_envs:walk", "kwargs": {"offset": 1e6}}},
    "choice": {
        "env": space_env("RandomObservations", observations="choice"),
        "algorithm": {"dqn": DQN["dqn"] | {"dueling": True}},
    },
    "attention": {"network": {"custom": {"name": "tests.helpers.custom_models:AttentionEncoder"}}, "steps": 64},
    "attributes": {"network": {"custom": {"name": "tests.helpers.custom_models:ProjectionEncoder"}}},
    "sac": {"env": space_env("RandomObservations", observations="dials", actions="box"), "algorithm": SAC},
    "clipped": {"env": space_env("RandomObservations", actions="box"), "network": {"activation": "relu"}},
}


def trained(changes):
    state = train(walk_training(**{"steps": 192, "algorithm": PPO, "normalize": {"observations": True}} | changes))
    return state.policies.latest, make_env(env_config_of(state))


@pytest.mark.parametrize("case", EXPORTED)
def test_onnxruntime_gives_the_actions_of_the_policy(case):
    weights, env = trained(EXPORTED[case])
    policy = Policy(weights)
    session, spaces = onnxruntime.InferenceSession(export_onnx(weights)), policy.spaces
    names, width = list(nesting.names_of(spaces.observation.node, "observation")), weights.spec.trunk.recurrent_size
    for episode in range(4):
        (observation, _), done = env.reset(seed=episode), False
        policy.reset()
        state = {"memory": np.zeros((1, width), np.float32)} if width else {}
        while not done:
            inputs = dict(zip(names, spaces.observation.split(spaces.pack(observation)[None]), strict=True))
            outputs, action = session.run(None, inputs | state), policy.act(observation)
            for leaf, value in nesting.leaves_of(spaces.action.node, action):
                assert outputs[leaf].dtype == spaces.action.parts[leaf].dtype
                np.testing.assert_allclose(outputs[leaf][0], value, atol=1e-4)
            state = {"memory": outputs[-1]} if width else {}
            observation, _, terminated, truncated, _ = env.step(action)
            done = terminated or truncated


def test_an_exported_agent_keeps_to_its_mask():
    weights, _ = trained({"env": TICTACTOE})
    inputs = {"observation": np.zeros((9, 3, 3, 2), np.int8), "action_mask": np.eye(9, dtype=np.int8)}
    assert onnxruntime.InferenceSession(export_onnx(weights)).run(["action"], inputs)[0].tolist() == list(range(9))


def test_a_network_that_cannot_be_traced_is_refused():
    weights, _ = trained(
        {
            "env": space_env("RandomObservations", actions="box"),
            "network": {"custom": {"name": "tests.helpers.custom_models:UntraceableEncoder"}},
        }
    )
    with pytest.raises(UnfixableError, match="differs from the policy"):
        export_onnx(weights)
