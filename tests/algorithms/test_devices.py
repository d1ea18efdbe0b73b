"""Learning and remote inference on another device than the CPU: on a GPU if there is one, and on a simulated one."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from rollcast.algorithms.seat import CPU, Seat, open_device
from rollcast.envs.factory import EnvConfig
from rollcast.envs.shards import ShardConfig
from rollcast.errors import UnfixableError
from rollcast.training.oracle import Oracle
from rollcast.training.orders import Collect, Query
from rollcast.training.workbench import Timesheet, Workbench
from tests.algorithms.other_device import DEVICE, OtherDevice
from tests.helpers.reference import HARBOUR, IMPALA, RAINBOW, SAC, TICTACTOE, train, walk_training

AWKWARD = {"custom": {"name": "tests.helpers.custom_models:IrregularEncoder"}, "hidden": [16]}
SMALL = {"convolutions": [{"channels": 4}], "imageFeatures": 16, "hidden": [16]}
CAMERAS = {
    "factory": "tests.helpers.space_envs:RandomObservations",
    "kwargs": {"observations": "cameras", "actions": "everything"},
}
CASES = {
    "ppo": {"env": CAMERAS, "network": SMALL | {"lstm": 4}, "normalize": {"observations": True}},
    "impala": {"env": HARBOUR, "algorithm": IMPALA},
    "dqn": {"env": TICTACTOE, "algorithm": RAINBOW},
    "sac": {"env": {"factory": "tests.helpers.toy_envs:ContinuousBandit"}, "algorithm": SAC},
    "own-algorithm": {"algorithm": {"custom": {"name": "examples.own_algorithm.awr:AWR"}}},
}


@pytest.fixture(params=["simulated", "cuda"])
def elsewhere(request):
    """A seat, and the context in which its device works."""
    if request.param == "simulated":
        return Seat(DEVICE), OtherDevice()
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return Seat(open_device("auto", 0)), nullcontext()


@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_moves_to_the_device_and_back_and_the_weights_stay_close(elsewhere, case):
    (seat, context), document = elsewhere, walk_training(steps=320, **CASES[case])
    first = train(document, rounds=2).checkpoint()
    with context:
        second = train(document, rounds=4, checkpoint=first, seat=seat).checkpoint()
    assert getattr(context, "products", 1)
    moved, straight = train(document, checkpoint=second).policy, train(document).policy
    for ours, theirs in zip(moved.parts, straight.parts, strict=True):
        assert all(np.allclose(ours[name], theirs[name], atol=1e-3) for name in theirs)


@pytest.mark.parametrize("case", ["ppo", "dqn"])
def test_remote_inference_gives_the_outputs_that_an_actor_would(elsewhere, case):
    (seat, context), state = elsewhere, train(walk_training(steps=64, **CASES[case]))
    bench = Workbench(
        ShardConfig(EnvConfig(**state.training.env.model_dump()), 1, 2, 7), Timesheet(), lambda: None, None
    )
    [track] = bench.carry_out(Collect(0, 0, 0, "", [], state.policy))[0].trajectories
    memory = None if track.recurrent_state is None else track.recurrent_state + 0.5
    queries = [Query(ticket, 0, records, memory) for ticket, records in enumerate(track.observations[:3])]
    with context:
        answers = Oracle(seat, merge=False).outputs(state.policy, queries)
    assert getattr(context, "products", 1)
    assert np.allclose(answers, Oracle(merge=False).outputs(state.policy, queries), atol=1e-3)


def test_answering_in_the_middle_of_an_update_leaves_the_learners_dropout_alone():
    policy = train(walk_training(steps=64, network=AWKWARD)).policy
    before = torch.get_rng_state()
    Oracle(merge=False).outputs(policy, [Query(1, 0, np.ones((2, 2)))])
    assert torch.equal(torch.get_rng_state(), before)


def test_auto_takes_what_there_is_and_a_gpu_that_is_not_there_is_refused():
    assert open_device("cpu", 0) == CPU
    assert open_device("auto", 0).type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(UnfixableError, match="device is cuda:999, but this learner cannot use it"):
        open_device("cuda:999", 0)
