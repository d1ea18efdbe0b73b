"""What every algorithm in the registry must do. A new one is covered as soon as it has its line there."""

import numpy as np
import pytest
import torch

from rollcast import load_policy
from rollcast.algorithms import policy_set
from rollcast.envs.factory import make_env
from rollcast.errors import UnfixableError
from rollcast.models.onnx_export import export_onnx
from rollcast.policies.policy_file import encode_policy
from rollcast.spec.algorithms import ALGORITHMS
from tests.helpers.algorithms import MASKED, build
from tests.helpers.reference import env_config_of, resumed, train, walk_training

QUICK = {"learningStarts": 0, "updatesPerStep": 0.1, "batchSize": 16, "bufferSize": 500, "learningRate": 0.01}


@pytest.fixture(autouse=True, params=["on the core", "in torch"])
def implementation(request, monkeypatch):
    if request.param == "in torch":
        monkeypatch.setattr(policy_set, "torch_reason", lambda _: "the test says so")


@pytest.fixture(scope="module", params=ALGORITHMS)
def document(request):
    """A short job of the algorithm, in the first environment whose actions it accepts."""
    fields = {field.alias for field in ALGORITHMS[request.param].model_fields.values()}
    algorithm = {request.param: {name: value for name, value in QUICK.items() if name in fields}}
    algorithm.get("custom", {})["name"] = "examples.own_algorithm.awr:AWR"
    document = walk_training(algorithm=algorithm, env={"id": "CartPole-v1"}, steps=320)
    try:
        train(document, rounds=0)
    except UnfixableError:
        return document | {"env": {"id": "Pendulum-v1"}}
    return document


def save_policy(document, folder):
    state = train(document)
    (folder / "policy.safetensors").write_bytes(encode_policy(state.policies.latest, env_config_of(state)))
    return state


def test_it_resumes_to_the_same_weights(document, tmp_path):
    def weights(state):
        return {name: array.tobytes() for name, array in state.policies.latest.arrays[0].items()}

    assert weights(resumed(document, 2, tmp_path)) == weights(train(document)) != weights(train(document, rounds=2))


def test_its_policy_file_acts_gives_values_and_exports(document, tmp_path):
    state = save_policy(document, tmp_path)
    policy, env = load_policy(tmp_path), make_env(env_config_of(state))
    observation, _ = env.reset(seed=0)
    assert env.action_space.contains(policy.act(observation))
    assert np.isfinite(policy.value(observation))
    assert export_onnx(state.policies.latest)  # It compares the model's actions with the policy's.


def test_an_initial_policy_reaches_its_networks_and_their_targets(document, tmp_path):
    earlier = save_policy(document, tmp_path).policies.latest.arrays[0]
    [algorithm] = train(document | {"initialPolicy": str(tmp_path)}, rounds=0).policies.algorithms
    arrays = algorithm.state_dict().arrays
    names = [name.partition(".") for name in arrays if name.startswith(("weights.", "target"))]
    assert {name for _, _, name in names} == earlier.keys()
    assert all(np.array_equal(arrays["".join(parts)], earlier[parts[2]]) for parts in names)


def test_a_metric_is_averaged_by_name_over_the_gradient_steps_that_have_it():
    steps = [{"often": 1.0, "seldom": 100.0}, {"often": 2.0}, {"seldom": 300.0, "often": 6.0}]
    steps = [{name: torch.tensor(value) for name, value in step.items()} for step in steps]
    assert build(MASKED, {"ppo": {}}).mean_metrics(steps, [1, 1, 1]) == {"often": 3, "seldom": 200}
