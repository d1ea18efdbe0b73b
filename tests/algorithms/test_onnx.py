import numpy as np
import onnxruntime
import pytest

from rollcast.algorithms.onnx_model import export_onnx
from rollcast.algorithms.policy import Policy
from rollcast.envs import nesting
from rollcast.envs.factory import EnvConfig, make_env
from rollcast.errors import UnfixableError
from tests.algorithms.test_networks import CASES, PPO, world
from tests.helpers.reference import DQN, SAC, TICTACTOE, train, walk_training

EXPORTED = CASES | {
    "offset": {"env": {"factory": "tests.helpers.toy_envs:walk", "kwargs": {"offset": 1e6}}},
    "choice": {
        "env": world("RandomObservations", observations="choice"),
        "algorithm": {"dqn": DQN["dqn"] | {"dueling": True}},
    },
    "sac": {"env": world("RandomObservations", observations="dials", actions="box"), "algorithm": SAC},
    "clipped": {"env": world("RandomObservations", actions="box"), "network": {"activation": "relu"}},
}


def trained(changes):
    state = train(walk_training(**{"steps": 192, "algorithm": PPO, "normalize": {"observations": True}} | changes))
    return Policy(state.policy), make_env(EnvConfig(**state.training.env.model_dump()))


@pytest.mark.parametrize("case", EXPORTED)
def test_onnxruntime_gives_the_actions_of_the_policy(case):
    policy, env = trained(EXPORTED[case])
    session, spaces = onnxruntime.InferenceSession(export_onnx(policy)), policy.spaces
    names, width = list(nesting.names_of(spaces.observation.node, "observation")), policy.blueprint.trunk.memory
    for episode in range(4):
        (observation, _), ended = env.reset(seed=episode), False
        policy.reset()
        memory = {"memory": np.zeros((1, width), np.float32)} if width else {}
        while not ended:
            inputs = dict(zip(names, spaces.observation.split(spaces.pack(observation)[None]), strict=True))
            outputs, action = session.run(None, inputs | memory), policy.act(observation)
            for leaf, value in nesting.leaves_of(spaces.action.node, action):
                assert outputs[leaf].dtype == spaces.action.parts[leaf].dtype
                np.testing.assert_allclose(outputs[leaf][0], value, atol=1e-4)
            memory = {"memory": outputs[-1]} if width else {}
            observation, _, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated


def test_an_exported_agent_keeps_to_its_mask():
    policy, _ = trained({"env": TICTACTOE})
    inputs = {"observation": np.zeros((9, 3, 3, 2), np.int8), "action_mask": np.eye(9, dtype=np.int8)}
    assert onnxruntime.InferenceSession(export_onnx(policy)).run(["action"], inputs)[0].tolist() == list(range(9))


def test_a_network_that_cannot_be_traced_is_refused():
    policy, _ = trained(
        {
            "env": world("RandomObservations", actions="box"),
            "network": {"custom": {"name": "tests.helpers.custom_models:UntraceableEncoder"}},
        }
    )
    with pytest.raises(UnfixableError, match="acts otherwise than the policy"):
        export_onnx(policy)
