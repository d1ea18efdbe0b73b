"""The gradients that are written by hand for the core are those that torch derives from the losses."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.envs.spaces import Spaces
from rollcast.envs.spec import single_agent_spec
from rollcast.interfaces import State, UpdateContext
from rollcast.policies.weights import PolicySpec, PolicyWeights
from tests.helpers.algorithms import build, sample_actions, trajectory

STEPS, COLUMNS = 6, 4
DISCRETE = st.integers(1, 5).map(Discrete)
BOXES = st.sampled_from([Box(-1, 1, (1,)), Box(np.float32([-2, 3, 0]), np.float32([1, 3, 9]))])
COMPOSITE = [MultiDiscrete([2, 4, 3]), MultiBinary(1), MultiBinary(3), Dict(a=Discrete(3), b=Box(-1, 1, (2,)))]
ANY_ACTIONS = DISCRETE | BOXES | st.sampled_from(COMPOSITE)
ON_POLICY = {"entropyCoefficient": st.sampled_from([0, 0.3]), "valueCoefficient": st.sampled_from([0.5, 2])}
CLIPPED = {"maxGradNorm": st.sampled_from([0.01, 1000])}
OFF_POLICY = {"learningStarts": 0, "updatesPerStep": 0.05, "batchSize": 19, "bufferSize": 100}
ADAM = {"adamEpsilon": st.sampled_from([1e-5, 0.1]), "weightDecay": st.sampled_from([0, 100])}
PPO = {"clipRange": st.sampled_from([0.05, 0.5]), "normalizeAdvantages": st.booleans()}
TWIN_CRITICS = {"tau": st.sampled_from([0.1, 1]), "nStep": st.integers(1, 3)}
SAC = {"entropyCoefficient": st.sampled_from([None, 0.2]), "targetEntropy": st.sampled_from([None, 3])}
# A value can be clipped only once it has moved, in a second step.
CLIPPED_VALUES = {"epochs": 2, "valueClipRange": 2e-3, "adamEpsilon": 1, "learningRate": 0.01, "maxGradNorm": 1}
ALGORITHMS = {
    "ppo": (ANY_ACTIONS, ON_POLICY | CLIPPED | PPO | ADAM, {"epochs": 1}),
    "ppo with clipped values": (DISCRETE, ON_POLICY, CLIPPED_VALUES),
    "impala": (ANY_ACTIONS, ON_POLICY | CLIPPED, {}),
    "dqn": (DISCRETE, CLIPPED | dict.fromkeys(("dueling", "double", "prioritized"), st.booleans()), OFF_POLICY),
    "sac": (BOXES, TWIN_CRITICS | SAC | ADAM, OFF_POLICY),
    "td3": (BOXES, TWIN_CRITICS | {"targetNoise": st.sampled_from([0.2, 2])}, OFF_POLICY | {"policyDelay": 1}),
}
NETWORKS = st.fixed_dictionaries(
    {
        "hidden": st.lists(st.integers(1, 40), max_size=3),
        "criticHidden": st.none() | st.lists(st.integers(1, 40), max_size=2),
        "activation": st.sampled_from(["tanh", "relu", "elu", "silu"]),
        "layerNorm": st.booleans(),
    }
)


def random_rollout(algorithm, rng):
    """Random observations, masks and rewards, with actions from the policy and log probabilities near its own."""
    spaces, shape = algorithm.spaces, (STEPS, COLUMNS)
    packed = np.stack(
        [
            spaces.pack(rng.normal(size=3), rng.random(spaces.action.options) < 0.7 if spaces.masked else None)
            for _ in range((STEPS + 1) * COLUMNS)
        ]
    )
    spec = PolicySpec(
        single_agent_spec(spaces), "", algorithm.settings.action_head, algorithm.config.training.network.activation
    )
    actions, log_probs = sample_actions(PolicyWeights(0, 0, spec, [algorithm.weights()]), packed[:-COLUMNS], 0.5, rng)
    return replace(
        trajectory(rng.normal(size=shape) * 3, done=rng.random(shape) < 0.2),
        observations=packed.reshape(STEPS + 1, COLUMNS, -1),
        final_observations=packed[:0],
        actions=actions.reshape(*shape, *actions.shape[1:]),
        log_probs=(log_probs.reshape(shape) + rng.normal(0, 0.2, shape)).astype(np.float32),
    )


@pytest.mark.parametrize("name", ALGORITHMS)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(data=st.data(), network=NETWORKS, masked=st.booleans(), normalized=st.booleans(), seed=st.integers(0, 99))
def test_a_gradient_step_on_the_core_is_that_of_torch(name, data, network, masked, normalized, seed):
    actions, drawn, fixed = ALGORITHMS[name]
    found = spaces_of(SimpleNamespace(observation_space=Box(-9, 9, (3,)), action_space=data.draw(actions)))
    spaces, rng = (
        Spaces(found.observation, found.action, masked and bool(found.action.counts)),
        np.random.default_rng(seed),
    )
    algorithm = {name.split()[0]: data.draw(st.fixed_dictionaries(drawn)) | {"learningRate": 1e-5} | fixed}
    job = {"network": network, "normalize": {"observations": normalized, "rewards": normalized}}
    on_core, in_torch = (build(spaces, algorithm, on_core=on_core, **job) for on_core in (True, False))

    arrays = on_core.state_dict().arrays
    for key in [key for key in arrays if key.startswith(("weights.", "target", "temperature."))]:
        arrays[key] += rng.normal(0, 0.15, arrays[key].shape)
    assert arrays.keys() == in_torch.state_dict().arrays.keys()
    for one in (on_core, in_torch):
        one.load_state_dict(State(arrays=arrays))
    rollout, context = random_rollout(on_core, rng), UpdateContext(0, 0, STEPS * COLUMNS, 0, lambda: None)
    metrics, expected_metrics = (one.update([rollout], context) for one in (on_core, in_torch))

    assert metrics == pytest.approx(expected_metrics, rel=1e-4, abs=1e-5)
    after, expected = on_core.state_dict().arrays, in_torch.state_dict().arrays
    # After one step, Adam's mean is a tenth of the gradient.
    gradients = [key for key in expected if key.startswith("adam.") and ".mean." in key]
    largest = max(np.abs(expected[key]).max() for key in gradients)
    assert largest > 1e-5
    for key, array in expected.items():
        np.testing.assert_allclose(after[key], array, 1e-3, 1e-4 * largest if key in gradients else 2e-6, err_msg=key)
