import json

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rollcast.errors import UnfixableError
from rollcast.storage.checkpoints import Checkpoint, checkpoint_paths, newest_checkpoint, save_checkpoint
from rollcast.storage.envelope import encode_file
from rollcast.storage.fence import Fence, FencedError
from rollcast.telemetry.metrics_file import MetricsFile


def save(fence, steps, keep=3):
    save_checkpoint(fence, Checkpoint(steps, {"seed": 1}, {"updates": 7}, {"weights": np.arange(4.0)}), keep=keep)


def steps_in(folder):
    return [int(path.stem) for path in checkpoint_paths(folder)]


def test_only_the_newest_are_kept(tmp_path):
    fence = Fence.acquire(tmp_path, "run", 1)
    for steps in (9, 10, 10**12, 10**13):
        save(fence, steps)
    assert steps_in(tmp_path) == [10, 10**12, 10**13]


def test_any_changed_or_missing_byte_falls_back_to_the_one_before(tmp_path):
    fence = Fence.acquire(tmp_path, "run", 1)
    save(fence, 1), save(fence, 2)
    newest = checkpoint_paths(tmp_path)[-1]
    whole = newest.read_bytes()
    for at in range(len(whole)):
        for damage in (whole[:at], whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :]):
            newest.write_bytes(damage)
            checkpoint, damaged = newest_checkpoint(tmp_path)
            assert (checkpoint.steps, list(damaged)) == (1, [newest])


def test_a_checkpoint_of_a_later_release_is_refused_and_not_taken_for_damage(tmp_path):
    Fence.acquire(tmp_path, "run", 1).write(
        "checkpoints/000000000001.safetensors", encode_file("checkpoint", 3, {}, {})
    )
    with pytest.raises(UnfixableError, match="has format version 3, and this release reads up to 2"):
        newest_checkpoint(tmp_path)


def test_a_superseded_learner_can_neither_write_nor_remove_nor_add_figures(tmp_path):
    old = Fence.acquire(tmp_path, "run", 9)
    old_figures = MetricsFile.open(old, 0)
    save(old, 1)
    MetricsFile.open(Fence.acquire(tmp_path, "run", 10), 1).add(2, {"by": 10})
    with pytest.raises(FencedError):
        save(old, 2)
    with pytest.raises(FencedError):
        old.remove("checkpoints/000000000001.safetensors")
    old_figures.add(3, {"by": 9})
    assert (steps_in(tmp_path), (tmp_path / "metrics.jsonl").read_text()) == ([1], '{"steps":2,"by":10}\n')


def test_a_learner_that_is_superseded_between_its_write_and_its_rename_changes_nothing(tmp_path, monkeypatch):
    old = Fence.acquire(tmp_path, "run", 1)
    old.write("policy.safetensors", b"before")
    monkeypatch.setattr("os.fsync", lambda _: Fence.acquire(tmp_path, "run", 2))
    with pytest.raises(FencedError):
        old.write("policy.safetensors", b"after")
    assert (tmp_path / "policy.safetensors").read_bytes() == b"before"


def test_an_earlier_incarnation_that_starts_late_does_not_get_the_folder(tmp_path):
    new = Fence.acquire(tmp_path, "run", 2)
    with pytest.raises(FencedError):
        Fence.acquire(tmp_path, "run", 1)
    save(new, 1)
    assert steps_in(tmp_path) == [1]


def test_another_job_gets_the_folder_only_once_its_learner_has_ended(tmp_path):
    first = Fence.acquire(tmp_path, "first", 5)
    with pytest.raises(UnfixableError, match="is in use by another run"):
        Fence.acquire(tmp_path, "second", 1, busy_seconds=0)
    save(first, 1)
    first.close()
    save(Fence.acquire(tmp_path, "second", 1, busy_seconds=0), 2)
    assert steps_in(tmp_path) == [1, 2]


def test_figures_have_no_step_twice_after_a_resume(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"steps":1}\n{"steps":2,"loss":5}\n{"steps":3}\n{"steps":4,"lo')
    log = MetricsFile.open(Fence.acquire(tmp_path, "run", 2), 2)
    log.add(2, {"evalReturn": 1})
    log.add(3, {"loss": float("nan")})
    assert [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()] == [
        {"steps": 1},
        {"steps": 2, "loss": 5, "evalReturn": 1},
        {"steps": 3, "loss": None},
    ]
    MetricsFile.open(Fence.acquire(tmp_path, "run", 3), 2).add(4, {"loss": 7})
    events = EventAccumulator(str(tmp_path / "tensorboard"), purge_orphaned_data=False).Reload()
    assert [(event.step, event.value) for event in events.Scalars("loss")] == [(2, 5), (4, 7)]


def test_of_two_learners_with_one_incarnation_the_later_has_the_folder(tmp_path):
    old, new = Fence.acquire(tmp_path, "run", 1), Fence.acquire(tmp_path, "run", 1)
    new.write("policy.safetensors", b"new")
    with pytest.raises(FencedError):
        old.write("policy.safetensors", b"old")
