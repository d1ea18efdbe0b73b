import errno
from pathlib import Path
from types import SimpleNamespace

import pytest

from rollcast.errors import UnfixableError
from rollcast.spec import labels
from rollcast.storage.fence import Fence, FencedError
from rollcast.telemetry.metrics_file import MetricsFile
from tests.storage.small_checkpoints import save, saved_steps


def test_a_superseded_learner_can_neither_write_nor_remove_nor_add_metrics(tmp_path):
    old = Fence.acquire(tmp_path, "run", 9)
    old_metrics = MetricsFile.open(old, 0)
    save(old, 1)
    MetricsFile.open(Fence.acquire(tmp_path, "run", 10), 1).add({"steps": 2, "by": 10})
    with pytest.raises(FencedError):
        save(old, 2)
    with pytest.raises(FencedError):
        old.remove("checkpoints/000000000001.safetensors")
    old_metrics.add({"steps": 3, "by": 9})
    assert (saved_steps(tmp_path), (tmp_path / "metrics.jsonl").read_text()) == ([1], '{"steps":2,"by":10}\n')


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
    assert saved_steps(tmp_path) == [1]


def test_another_job_gets_the_folder_only_once_its_learner_has_ended(tmp_path):
    first = Fence.acquire(tmp_path, "first", 5)
    with pytest.raises(UnfixableError, match="is in use by another run"):
        Fence.acquire(tmp_path, "second", 1, busy_seconds=0)
    save(first, 1)
    first.close()
    save(Fence.acquire(tmp_path, "second", 1, busy_seconds=0), 2)
    assert saved_steps(tmp_path) == [1, 2]


def test_of_two_learners_with_one_incarnation_the_later_has_the_folder(tmp_path):
    old, new = Fence.acquire(tmp_path, "run", 1), Fence.acquire(tmp_path, "run", 1)
    new.write("policy.safetensors", b"new")
    with pytest.raises(FencedError):
        old.write("policy.safetensors", b"old")


def test_a_volume_that_the_pod_may_not_write_to_gets_advice_about_fs_group():
    fence = Fence(Path(labels.RUN_DIR), Path())
    with pytest.raises(UnfixableError, match=r"Permission denied.*fsGroupPolicy"), fence.explain_errors(fence.folder):
        raise PermissionError(errno.EACCES, "Permission denied")


def test_a_new_job_outwaits_the_lock_that_nfs_keeps_for_a_lost_node(tmp_path, monkeypatch):
    lost, clock = Fence.acquire(tmp_path, "lost", 1), [0.0]

    def sleep(seconds):
        clock[0] += seconds
        if clock[0] > 90:
            lost.close()

    monkeypatch.setattr("rollcast.storage.fence.time", SimpleNamespace(monotonic=lambda: clock[0], sleep=sleep))
    Fence.acquire(tmp_path, "next", 1).write("file", b"mine")
    assert clock[0] > 90 and (tmp_path / "file").read_bytes() == b"mine"
