"""How a new run reads its spaces, what it says about its network, and which settings it says have no effect."""

import pytest

from rollcast.errors import UnfixableError
from rollcast.models.dist_context import SINGLE_LEARNER
from rollcast.policies.policy import Policy
from rollcast.spec.loader import job_from
from rollcast.spec.validation import warnings as warnings_about
from rollcast.training.learner.network_summary import describe_networks
from tests.helpers.awkward_envs import awkward
from tests.helpers.reference import DQN, final_policy, train, walk_training
from tests.helpers.warnings import collected_warnings

CNN = {"convolutions": [{"channels": 4}]}


def summary(**changes):
    state = train(walk_training(steps=64, **changes))
    return describe_networks(state, SINGLE_LEARNER)


def test_a_run_names_its_network_its_size_and_its_device():
    parameters = 2 * (2 * 16 + 16) + (16 * 2 + 2) + (16 + 1)
    assert (
        summary()
        == f"Network: 2 inputs, MLP 16 (tanh), 2 outputs; {parameters} parameters on cpu, with the compiled core"
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "network", "expected"),
    [
        ((10, 10, 3), "float32", {}, "300 inputs"),
        ((10, 10, 3), "float32", CNN, "a 10x10 image with 3 channels into a CNN of 4 filters"),
        ((7, 7, 3), "uint8", {}, "147 inputs"),
        ((7, 7, 3), "uint8", CNN, "a 7x7 image with 3 channels into a CNN of 4 filters"),
        ((12, 8, 8), "uint8", {}, "a 8x8 image with 12 channels"),
        ((12, 8, 8), "uint8", {"channelAxis": "last"}, "a 12x8 image with 8 channels"),
        ((12, 9, 8), "bool", {"channelAxis": "first"}, "a 9x8 image with 12 channels"),
    ],
)
def test_the_network_settings_decide_what_is_an_image(shape, dtype, network, expected):
    assert expected in summary(env=awkward("Board", shape=shape, dtype=dtype), network=network)


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"network": CNN}, "network.convolutions has no effect"),
        ({"network": {"channelAxis": "first"}}, "network.channelAxis has no effect"),
        ({"network": {"actionScaling": "always"}}, "network.actionScaling has no effect"),
        ({"network": {"hidden": [], "activation": "relu"}}, "network.activation has no effect"),
        ({"algorithm": {"ppo": {"initialLogStd": -1}}}, "ppo.initialLogStd has no effect"),
        ({"algorithm": {"dqn": {"learningStarts": 65}}}, "learningStarts (65) is not below spec.training.steps (64)"),
        ({"algorithm": {"dqn": {"learningStarts": 0, "priorityExponent": 1}}}, "dqn.priorityExponent has no effect"),
        ({"normalize": {"rewardLimit": 5}}, "normalize.rewardLimit has no effect"),
        ({"normalize": {"rewards": True, "rewardLimit": 0.01}}, "raise spec.training.normalize.rewardLimit"),
        ({"agents": {"share": False}}, "agents.share has no effect"),
        ({"normalize": {"rewards": True, "observations": True}}, None),
        ({"algorithm": DQN, "steps": 256}, None),
    ],
)
def test_no_setting_is_ignored_in_silence(changes, warning):
    document = walk_training(**{"steps": 64} | changes)
    with collected_warnings() as found:
        train(document)
    found += warnings_about(job_from({"training": document}))
    assert [warning in text for text in found] == ([True] if warning else [])


def test_a_policy_refuses_nan():
    policy = Policy(train(walk_training(steps=64)).policies.latest)
    for method in (policy.act, policy.value):
        with pytest.raises(ValueError, match="has a NaN"):
            method([0, float("nan")])


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({"channelAxis": "first"}, {"channelAxis": "last"}, "network.channelAxis"),
        (*({"convolutions": [{"channels": 4, "stride": stride}]} for stride in (3, 4)), "network.convolutions"),
    ],
)
def test_an_initial_policy_must_have_the_same_network_even_where_the_shapes_agree(tmp_path, before, after, cause):
    document = walk_training(env=awkward("Board", shape=(8, 8, 8)), steps=64)
    (path := tmp_path / "policy.safetensors").write_bytes(final_policy(document | {"network": before}))
    train(document | {"network": before, "initialPolicy": str(path)})
    with pytest.raises(UnfixableError, match=f"does not fit this job: its {cause}"):
        train(document | {"network": after, "initialPolicy": str(path)})
