import os
import subprocess
import sys

import numpy as np
import pytest

from rollcast.algorithms.seat import ALONE
from rollcast.lifecycle.reports import Report
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import newest_checkpoint, save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.training.fingerprint import acting_fingerprint
from rollcast.training.pieces import Assembly, cut_up
from rollcast.training.resume import resume
from rollcast.training.state import TrainingState
from tests.helpers.reference import CURRICULUM, DQN, HARBOUR, IMPALA, RAINBOW, SAC, TICTACTOE, train, walk_training

EVERYTHING = {"normalize": {"observations": True, "rewards": True}, "evaluation": {"everySteps": 128}, "steps": 640}


def contents(state):
    checkpoint = state.checkpoint()
    arrays = {name: (array.dtype, array.tobytes()) for name, array in checkpoint.arrays.items()}
    for name, read in checkpoint.segments.items():  # However they are cut.
        for field, array in read().items():
            key = name.partition("-")[0], field
            arrays[key] = arrays.get(key, b"") + (array.tobytes() if field != "start" else b"")
    return checkpoint.state, arrays


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize(
    "env",
    [
        {"factory": "tests.helpers.toy_envs:walk"},
        {"factory": "tests.helpers.toy_envs:ContinuousBandit"},
        {"id": "Pendulum-v1"},
    ],
)
def test_a_checkpoint_holds_everything(tmp_path, env, lag):
    training = walk_training(env=env, policyLag=lag, **EVERYTHING)
    save_checkpoint(Fence.acquire(tmp_path, "run", 1), train(training, rounds=5).checkpoint(), keep=1)
    assert contents(train(training, checkpoint=newest_checkpoint(tmp_path)[0])) == contents(train(training))


@pytest.mark.parametrize(
    "changes",
    [
        {"algorithm": DQN},
        {"algorithm": RAINBOW, "policyLag": 1, "rewardClip": {"max": 0.5}},
        {"algorithm": SAC, "env": {"id": "Pendulum-v1"}},
        {"algorithm": IMPALA, "policyLag": 1},
        {"env": HARBOUR, "agents": {"share": False}},
        {"env": TICTACTOE, "algorithm": RAINBOW, "agents": {"share": False}, "rolloutSteps": 1, "steps": 200},
        {"env": TICTACTOE, "algorithm": IMPALA, "policyLag": 1},
        CURRICULUM,
        CURRICULUM | {"policyLag": 1},
    ],
    ids=lambda changes: str(changes)[:60],
)
def test_so_it_does_for_every_algorithm_and_kind_of_environment_through_many_resumes(tmp_path, changes):
    training, fence, checkpoint = walk_training(**EVERYTHING | changes), Fence.acquire(tmp_path, "run", 1), None
    for rounds in (1, 2, 3, 6, 7):
        save_checkpoint(fence, train(training, rounds=rounds, checkpoint=checkpoint).checkpoint(), keep=1)
        checkpoint = newest_checkpoint(tmp_path)[0]
    assert contents(train(training, checkpoint=checkpoint)) == contents(train(training))


def test_the_lag_is_exactly_one_round():
    two, three = (train(walk_training(policyLag=1), rounds=rounds) for rounds in (2, 3))
    assert three.lagged.steps == 128
    assert all(np.array_equal(array, two.policy.parts[0][name]) for name, array in three.lagged.parts[0].items())


def test_with_constant_schedules_an_extended_run_equals_a_straight_one():
    longer, finished = walk_training(steps=640, policyLag=1), train(walk_training(steps=320, policyLag=1))
    assert contents(train(longer, checkpoint=finished.checkpoint())) == contents(train(longer))


def test_a_learner_with_other_arithmetic_than_its_checkpoint_says_so(tmp_path):
    state, fence = train(walk_training(), rounds=1), Fence.acquire(tmp_path, "run", 1)
    state.counters.fingerprint = {"torch arithmetic": "aaaa"}
    save_checkpoint(fence, state.checkpoint(), keep=1)
    training, report = Training.model_validate(walk_training()), Report(incarnation=1)
    assert resume(training, fence, {"torch arithmetic": "aaaa"}, report, ALONE).counters.not_reproducible is None
    assert resume(training, fence, {"torch arithmetic": "bbbb"}, report, ALONE).counters.not_reproducible == (
        "the learner differs from the one that saved step 64 in torch arithmetic (bbbb against aaaa)"
    )


def test_the_fingerprint_is_the_same_in_another_process_and_differs_with_other_kernels():
    kernels = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    if "X86_V3" not in kernels:
        pytest.skip("this CPU has no wider kernels to turn off")
    code = "from rollcast.training.fingerprint import *; print(acting_fingerprint()['NumPy arithmetic'], end='')"
    same, other = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables, text=True)
        for variables in ({}, {"NPY_DISABLE_CPU_FEATURES": " ".join(kernels)})
    )
    assert same == acting_fingerprint()["NumPy arithmetic"] != other


def test_a_checkpoint_is_the_same_after_going_in_small_pieces():
    state, assembly = train(walk_training(algorithm=RAINBOW, **EVERYTHING), rounds=6), Assembly()
    *pieces, rest = cut_up(state.checkpoint(), 1024)
    assert max(piece.values.nbytes for piece in pieces) == 512
    for piece in pieces:
        assembly.add(piece)
    assert contents(TrainingState.restore(state.training, assembly.complete(rest))) == contents(state)
