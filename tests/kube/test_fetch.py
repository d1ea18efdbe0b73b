"""`rollcast fetch` takes only the run folder's files from what a pod sends, and only those that are new."""

import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from rollcast.errors import UnfixableError
from rollcast.kube.folder_copy import SEND_SCRIPT, FolderCopy, unpack
from rollcast.kube.kubectl import ClusterError
from rollcast.kube.run_pods import visible_files


@pytest.mark.parametrize(
    ("name", "kind"), [("../out", tarfile.REGTYPE), ("ABSOLUTE", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)]
)
def test_nothing_lands_outside_the_folder(tmp_path, name, kind):
    entry = tarfile.TarInfo(name.replace("ABSOLUTE", str(tmp_path / "out")))
    entry.type, entry.linkname = kind, ".."
    folder = tmp_path / "run"
    folder.mkdir()
    with pytest.raises(ClusterError, match="not a file of the run folder"):
        unpack(io.BytesIO(entry.tobuf() + bytes(1024)), folder)
    assert list(tmp_path.rglob("*")) == [folder]


def update(source, out):
    """Runs the pod's side on this machine. Returns the bytes that were sent of each file."""
    copy = FolderCopy(out, "here")
    done = subprocess.run(
        [sys.executable, "-c", SEND_SCRIPT, source], input=copy.request(), capture_output=True, check=True
    )
    with tempfile.TemporaryDirectory(dir=out.parent) as staging:
        entries = unpack(io.BytesIO(done.stdout), Path(staging))
        sent = {name: data for name in entries if (data := Path(staging, name).read_bytes())}
        copy.take(Path(staging), entries)
    assert sorted(copy.updated) == sorted(sent)
    return sent


def contents(folder):
    return {name: (folder / name).read_bytes() for name in visible_files(folder) if name != "fetched.json"}


def test_an_update_sends_only_what_is_new_and_drops_only_what_the_run_has_replaced(tmp_path):
    source, out = tmp_path / "run", tmp_path / "copy"
    (source / "checkpoints").mkdir(parents=True)
    files = {
        "metrics.jsonl": b"1\n",
        "evaluations.jsonl": b"a\nb\n",
        "checkpoints/1.safetensors": b"one",
        "job.yaml": b"j",
    }
    for name, data in files.items():
        (source / name).write_bytes(data)
    assert (update(source, out), update(source, out)) == (files, {})

    (source / "metrics.jsonl").write_bytes(b"1\n2\n")
    (source / "evaluations.jsonl").write_bytes(b"a\nc\nd\n")  # As after a resume.
    (source / "checkpoints/1.safetensors").rename(source / "checkpoints/2.safetensors")
    (out / "notes.txt").write_bytes(b"mine")
    with (out / "metrics.jsonl").open("rb") as reader:
        sent = update(source, out)
        assert reader.read() == b"1\n2\n"
    assert sent == {"metrics.jsonl": b"2\n", "evaluations.jsonl": b"a\nc\nd\n", "checkpoints/2.safetensors": b"one"}
    assert (kept := contents(out)) == contents(source) | {"notes.txt": b"mine"}
    (empty := tmp_path / "empty").mkdir()
    assert (update(empty, out), contents(out)) == ({}, kept)


def test_a_folder_that_is_not_a_plain_copy_of_the_same_run_is_left_alone(tmp_path):
    FolderCopy(tmp_path, "here").touch()
    with pytest.raises(UnfixableError, match="a copy of another run, from here"):
        FolderCopy(tmp_path, "there")
    (tmp_path / ".lock").touch()
    with pytest.raises(UnfixableError, match="has been trained on since"):
        FolderCopy(tmp_path, "here")
