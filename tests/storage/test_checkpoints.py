from pathlib import Path

import pytest

from rollcast.errors import UnfixableError
from rollcast.spec.training import Training
from rollcast.storage.checkpoints import Checkpoint, checkpoint_paths, newest_checkpoint, save_checkpoint
from rollcast.storage.envelope import encode_file
from rollcast.storage.fence import Fence
from rollcast.storage.resume_point import find_resume_point
from rollcast.version import __version__
from tests.helpers.releases import released_python
from tests.storage.small_checkpoints import save, saved_steps

FIRST = "checkpoints/000000000001.safetensors"


def test_only_the_newest_are_kept(tmp_path):
    fence = Fence.acquire(tmp_path, "run", 1)
    for steps in (9, 10, 10**12, 10**13):
        save(fence, steps)
    assert saved_steps(tmp_path) == [10, 10**12, 10**13]


def test_any_changed_or_missing_byte_falls_back_to_the_one_before(tmp_path):
    fence = Fence.acquire(tmp_path, "run", 1)
    save(fence, 1), save(fence, 2)
    newest = checkpoint_paths(tmp_path)[-1]
    intact = newest.read_bytes()
    for at in range(len(intact)):
        for damage in (intact[:at], intact[:at] + bytes([intact[at] ^ 2]) + intact[at + 1 :]):
            newest.write_bytes(damage)
            checkpoint, damaged = newest_checkpoint(tmp_path)
            assert (checkpoint.steps, list(damaged)) == (1, [newest])


def test_a_checkpoint_records_the_release_that_saved_it(tmp_path):
    loaded_from_another_release = Checkpoint(1, {}, {}, {}, release="0.1.5")
    save_checkpoint(Fence.acquire(tmp_path, "run", 1), loaded_from_another_release, keep=1)
    assert newest_checkpoint(tmp_path)[0].release == __version__


def test_a_checkpoint_from_before_releases_were_recorded_has_none():
    checkpoint, damaged = newest_checkpoint(Path(__file__).with_name("format-2") / "own")
    assert (checkpoint.steps, checkpoint.release, damaged) == (32, None, {})


def test_the_previous_release_asks_for_an_upgrade_and_does_not_take_a_checkpoint_for_damage(tmp_path):
    save(Fence.acquire(tmp_path, "run", 1), 5)
    program = """
import pathlib, sys
from rollcast.storage.checkpoints import newest_checkpoint
newest_checkpoint(pathlib.Path(sys.argv[1]))
"""
    result = released_python("-c", program, tmp_path)
    assert "has format version 4, and this release reads up to 2" in result.stderr


@pytest.mark.parametrize(
    ("content", "written_by"),
    [
        ({"release": "9.1.0"}, " (written by Rollcast 9.1.0)"),
        ({}, ""),
        ({"release": 9}, ""),
        ({"release": "9\nand a second line"}, ""),
        (["another", "layout"], ""),
    ],
)
def test_a_checkpoint_of_a_later_format_is_refused_and_not_taken_for_damage(tmp_path, content, written_by):
    Fence.acquire(tmp_path, "run", 1).write(FIRST, encode_file("checkpoint", 5, content, {}))
    with pytest.raises(UnfixableError) as refusal:
        newest_checkpoint(tmp_path)
    assert str(refusal.value) == (
        f"{tmp_path / FIRST}{written_by} has format version 5, and this release reads up to 4; upgrade Rollcast"
    )


def test_a_checkpoint_that_lacks_its_keys_is_reported_with_its_release(tmp_path):
    Fence.acquire(tmp_path, "run", 1).write(FIRST, encode_file("checkpoint", 2, {"release": "9.1.0"}, {}))
    checkpoint, damaged = newest_checkpoint(tmp_path)
    assert checkpoint is None
    assert "(written by Rollcast 9.1.0) is damaged, or is not a Rollcast checkpoint" in damaged[tmp_path / FIRST]


def test_a_checkpoint_of_a_job_with_unknown_fields_is_refused_with_its_release(tmp_path):
    job = {"env": {"id": "CartPole-v1"}, "algorithm": {"ppo": {}}, "steps": 100_000}
    content = {"steps": 1, "training": job | {"newField": 1}, "state": {}, "segments": [], "release": "9.1.0"}
    Fence.acquire(tmp_path, "run", 1).write(FIRST, encode_file("checkpoint", 2, content, {}))
    with pytest.raises(UnfixableError, match=r"(?s)checkpoint at step 1 \(written by Rollcast 9\.1\.0\) .*newField"):
        find_resume_point(tmp_path, Training.model_validate(job))
