"""Learning and remote inference on another device than the CPU: on a GPU if there is one, and on a simulated one."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from rollcast.errors import UnfixableError
from rollcast.models.devices import CPU, open_device
from rollcast.models.dist_context import DistContext
from rollcast.training.pool.inference import InferenceServer
from rollcast.training.protocol import InferenceRequest
from tests.helpers.algorithms import collect
from tests.helpers.games import WINDFALL
from tests.helpers.reference import HARBOUR, IMPALA, PRIORITIZED_DQN, SAC, TICTACTOE, train, walk_training
from tests.models.simulated_device import DEVICE, SimulatedDevice

USER_NETWORK = {"custom": {"name": "tests.helpers.custom_models:IrregularEncoder"}, "hidden": [16]}
SMALL = {"convolutions": [{"channels": 4}], "imageFeatures": 16, "hidden": [16]}
CAMERAS = {
    "factory": "tests.helpers.space_envs:RandomObservations",
    "kwargs": {"observations": "cameras", "actions": "everything"},
}
CASES = {
    "ppo": {"env": CAMERAS, "network": SMALL | {"lstm": 4}, "normalize": {"observations": True}},
    "impala": {"env": HARBOUR, "algorithm": IMPALA},
    "dqn": {"env": TICTACTOE, "algorithm": PRIORITIZED_DQN},
    "sac": {"env": {"factory": "tests.helpers.toy_envs:ContinuousBandit"}, "algorithm": SAC},
    "own-algorithm": {"algorithm": {"custom": {"name": "examples.own_algorithm.awr:AWR"}}},
    "subclass": {"algorithm": {"ppo": {"name": "examples.own_loss.auxiliary:PredictivePPO", "epochs": 1}}},
    "td3": {
        "env": WINDFALL | {"kwargs": {"continuous": True}},
        "algorithm": {"td3": SAC["sac"]},
        "network": {"hidden": [16], "criticOnly": ["luck"], "layerNorm": True},
    },
}


@pytest.fixture(params=["simulated", "cuda"])
def other_device(request):
    """A DistContext, and the context in which its device works."""
    if request.param == "simulated":
        return DistContext(DEVICE), SimulatedDevice()
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return DistContext(open_device("auto", 0)), nullcontext()


@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_moves_to_the_device_and_back_and_the_weights_stay_close(other_device, case):
    (dist, context), document = other_device, walk_training(steps=320, **CASES[case])
    first = train(document, rounds=2).to_checkpoint()
    with context:
        second = train(document, rounds=4, checkpoint=first, dist=dist).to_checkpoint()
    assert getattr(context, "products", 1)
    moved, straight = train(document, checkpoint=second).policies.latest, train(document).policies.latest
    for ours, theirs in zip(moved.arrays, straight.arrays, strict=True):
        assert all(np.allclose(ours[name], theirs[name], atol=1e-3) for name in theirs)


@pytest.mark.parametrize("case", ["ppo", "dqn"])
def test_remote_inference_gives_the_outputs_that_an_actor_would(other_device, case):
    (dist, context), state = other_device, train(walk_training(steps=64, **CASES[case]))
    [trajectory] = collect(state, steps=7).trajectories
    recurrent_state = None if trajectory.recurrent_state is None else trajectory.recurrent_state + 0.5
    requests = [
        InferenceRequest(ticket, 0, packed, recurrent_state)
        for ticket, packed in enumerate(trajectory.observations[:3])
    ]
    with context:
        answers = InferenceServer(dist, merge=False).forward(state.policies.latest, requests)
    assert getattr(context, "products", 1)
    for answer, expected in zip(
        answers, InferenceServer(merge=False).forward(state.policies.latest, requests), strict=True
    ):
        assert np.allclose(answer[0], expected[0], atol=1e-3)
        assert (
            (answer[1] is expected[1] is None)
            if recurrent_state is None
            else np.allclose(answer[1], expected[1], atol=1e-3)
        )


def test_answering_in_the_middle_of_an_update_leaves_the_learners_dropout_alone():
    policy = train(walk_training(steps=64, network=USER_NETWORK)).policies.latest
    before = torch.get_rng_state()
    InferenceServer(merge=False).forward(policy, [InferenceRequest(1, 0, np.ones((2, 2)))])
    assert torch.equal(torch.get_rng_state(), before)


def test_auto_takes_what_there_is_and_a_gpu_that_is_not_there_is_refused():
    assert open_device("cpu", 0) == CPU
    assert open_device("auto", 0).type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(UnfixableError, match="device is cuda:999, but this learner cannot use it"):
        open_device("cuda:999", 0)
