"""What only a real GPU shows. Without one, these tests are skipped."""

import os
import signal

import numpy as np
import pytest
import torch

from rollcast.models.devices import open_device
from rollcast.models.dist_context import DistContext
from rollcast.training.torch_fingerprint import gpu_fingerprint
from tests.helpers.reference import train, walk_training
from tests.models.test_devices import CASES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def with_network(name):
    return {"network": {"custom": {"name": f"tests.helpers.custom_models:{name}"}, "hidden": [16]}}


JOBS = CASES | {name: with_network(name) for name in ("IrregularEncoder", "AttentionEncoder", "OwnLSTMEncoder")}


@pytest.fixture
def gpu():
    return DistContext(open_device("cuda", 0))


def bytes_of(state):
    return [{name: array.tobytes() for name, array in arrays.items()} for arrays in state.policies.latest.arrays]


@pytest.mark.parametrize("job", JOBS)
def test_a_resumed_run_on_a_gpu_ends_like_a_straight_one(gpu, job):
    document = walk_training(steps=512, **JOBS[job])
    checkpoint = train(document, rounds=4, dist=gpu).to_checkpoint()
    resumed, straight = train(document, checkpoint=checkpoint, dist=gpu), train(document, dist=gpu)
    assert bytes_of(resumed) == bytes_of(straight)
    assert straight.policies.not_reproducible is None


def test_an_lstm_that_flattens_its_weights_learns_as_it_does_on_the_cpu(gpu):
    document, name = walk_training(steps=640, **JOBS["OwnLSTMEncoder"]), "trunk.encoder.module.weight_ih_l0"
    first, on_cpu, on_gpu = (
        state.policies.latest.arrays[0][name]
        for state in (train(document, rounds=0), train(document), train(document, dist=gpu))
    )
    assert np.abs(on_gpu - on_cpu).max() < np.abs(on_cpu - first).max() / 10


def test_an_operation_without_a_deterministic_kernel_is_named(gpu):
    state = train(walk_training(steps=64, **with_network("PoolingEncoder")), dist=gpu)
    assert "adaptive_avg_pool2d" in state.policies.not_reproducible


def test_the_fingerprint_has_the_gpus_libraries(gpu):
    assert gpu_fingerprint(gpu.device)["CUDA version"] == torch.version.cuda


@pytest.mark.parametrize("inference", ["local", "remote"])
def test_a_job_whose_learner_is_killed_ends_like_a_quiet_one(start, tmp_path, throttle, inference):
    training = walk_training(device="cuda", inference=inference, checkpoint={"everySeconds": 0.2})
    quiet = start({"training": training}, out=tmp_path / "quiet")
    assert quiet.finish() == 0, quiet.output
    assert torch.cuda.get_device_name(0) in quiet.output
    run = start({"training": training, "actor": {"replicas": 2}}, throttled=True)
    run.wait(lambda: run.checkpoints, "a checkpoint")
    os.kill(run.pid("learner-0"), signal.SIGKILL)
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert run.resumed_at
    assert run.policy == quiet.policy
    assert run.status["reproducible"]
    assert run.rows[-1]["meanReturn"] > 20
