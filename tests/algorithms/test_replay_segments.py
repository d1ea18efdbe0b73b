"""The replay buffer in checkpoints."""

import pytest

from rollcast.spec.training import Training
from rollcast.storage.checkpoints import checkpoint_paths, newest_checkpoint, save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.training.learner.state import TrainingState
from tests.helpers.reference import PRIORITIZED_DQN, train, walk_training

TRAINING = walk_training(algorithm=PRIORITIZED_DQN, steps=640)  # Rounds of 64, and a buffer of 200.


def save_rounds(folder, rounds):
    fence, checkpoint = Fence.acquire(folder, "run", 1), newest_checkpoint(folder)[0]
    for number in rounds:
        save_checkpoint(fence, train(TRAINING, rounds=number, checkpoint=checkpoint).to_checkpoint(), keep=2)
        checkpoint = newest_checkpoint(folder)[0]
    fence.close()
    return {tuple(map(int, path.name.split("-")[1:3])): path for path in (folder / "replay").iterdir()}


def test_a_save_writes_only_new_transitions_and_removes_those_that_no_checkpoint_needs(tmp_path):
    early = {span: path.stat().st_ino for span, path in save_rounds(tmp_path, [1, 2, 3]).items()}
    late = save_rounds(tmp_path, [4, 5, 6])
    # The older checkpoint, at step 320, has the transitions from 120 on.
    assert sorted(late) == [(64, 128), (128, 192), (192, 256), (256, 320), (320, 384)]
    assert late[128, 192].stat().st_ino == early[128, 192]


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-1])])
def test_a_damaged_newest_segment_falls_back_to_the_checkpoint_before(tmp_path, harm):
    harm(save_rounds(tmp_path, [1, 2, 3])[128, 192])
    checkpoint, damaged = newest_checkpoint(tmp_path)
    assert (checkpoint.steps, checkpoint.missing_segments, list(damaged)) == (
        128,
        None,
        checkpoint_paths(tmp_path)[-1:],
    )


def test_a_damaged_segment_that_all_checkpoints_share_costs_old_experience_but_not_the_weights(tmp_path):
    save_rounds(tmp_path, [1, 2, 3])[64, 128].write_bytes(b"")
    checkpoint, damaged = newest_checkpoint(tmp_path)
    assert (checkpoint.steps, damaged) == (192, {})
    assert "the replay buffer has lost that segment and those before it" in checkpoint.missing_segments
    assert TrainingState.from_checkpoint(Training.model_validate(TRAINING), checkpoint, {}).policies.replay_size == 64
    assert sorted(save_rounds(tmp_path, [4, 5])) == [(128, 192), (192, 256), (256, 320)]
    assert newest_checkpoint(tmp_path)[0].missing_segments is None
