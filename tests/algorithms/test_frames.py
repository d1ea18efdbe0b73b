"""Images in the replay buffer: each frame is stored once, and comes back as it went in."""

import numpy as np
import pytest

from rollcast.algorithms import replay_buffer
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import newest_checkpoint, save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.training.learner.state import TrainingState
from tests.helpers.awkward_envs import awkward
from tests.helpers.reference import PRIORITIZED_DQN, final_policy, resumed, train, walk_training

FRAME_BYTES = 32 * 32


def job(channels_last=False, **changes):
    network = {"convolutions": [{"channels": 2, "kernel": 8, "stride": 8}], "imageFeatures": 4, "hidden": []}
    env = awkward("ScrollingScreen", channels_last=channels_last)
    return walk_training(**{"env": env, "network": network, "algorithm": PRIORITIZED_DQN, "steps": 640} | changes)


@pytest.fixture
def store_whole_images(monkeypatch):
    """Calling it makes new buffers store images as release 0.1.0 did."""
    return lambda: monkeypatch.setattr(replay_buffer, "frame_layouts", lambda _: [])


def weights_of(state):
    return {name: array.tobytes() for name, array in state.policies.latest.arrays[0].items()}


@pytest.mark.parametrize("channels_last", [False, True])
def test_frames_change_no_weight_even_after_the_buffer_has_wrapped_around(store_whole_images, channels_last):
    with_frames = final_policy(job(channels_last))
    store_whole_images()
    assert final_policy(job(channels_last)) == with_frames


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_transition_takes_little_more_than_one_frame_on_disk(tmp_path, channels_last):
    state = train(job(channels_last, algorithm={"dqn": {"learningStarts": 10**6}}, steps=1920))
    save_checkpoint(Fence.acquire(tmp_path, "run", 1), state.to_checkpoint(), keep=1)
    stored = sum(path.stat().st_size for path in (tmp_path / "replay").iterdir())
    assert FRAME_BYTES < stored / 1920 < 1.2 * FRAME_BYTES


def test_the_frames_of_overwritten_transitions_are_freed():
    [algorithm] = train(job(steps=1920)).policies.algorithms
    [store] = algorithm.replay.frame_stores
    assert 200 < len(store._frames) < 300 < 1920 < store.added


@pytest.mark.parametrize("rounds", [2, 7])
def test_a_resumed_run_ends_like_a_straight_one(tmp_path, rounds):
    assert weights_of(resumed(job(), rounds, tmp_path)) == weights_of(train(job()))


def test_a_checkpoint_with_whole_images_resumes_and_is_then_saved_as_frames(tmp_path, monkeypatch, store_whole_images):
    store_whole_images()
    fence = Fence.acquire(tmp_path, "run", 1)
    save_checkpoint(fence, train(job(), rounds=5).to_checkpoint(), keep=1)
    monkeypatch.undo()
    save_checkpoint(fence, train(job(), rounds=6, checkpoint=newest_checkpoint(tmp_path)[0]).to_checkpoint(), keep=1)
    assert sum(path.stat().st_size for path in (tmp_path / "replay").iterdir()) < 200 * 2 * FRAME_BYTES
    assert weights_of(train(job(), checkpoint=newest_checkpoint(tmp_path)[0])) == weights_of(train(job()))


def test_a_lost_segment_of_frames_costs_only_the_transitions_that_need_it(tmp_path):
    fence, checkpoint = Fence.acquire(tmp_path, "run", 1), None
    for rounds in (1, 2, 3):
        save_checkpoint(fence, train(job(), rounds=rounds, checkpoint=checkpoint).to_checkpoint(), keep=1)
        checkpoint = newest_checkpoint(tmp_path)[0]
    next((tmp_path / "replay").glob("0f0-0-*")).unlink()
    checkpoint = newest_checkpoint(tmp_path)[0]
    assert checkpoint.missing_segments
    assert 0 < TrainingState.from_checkpoint(Training.model_validate(job()), checkpoint, {}).policies.replay_size < 192
    assert np.isfinite(train(job(), checkpoint=checkpoint).policies.latest.arrays[0]["policy.0.weight"]).all()
