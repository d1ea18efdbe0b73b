"""Run folders that earlier releases wrote. These files are never regenerated: a new format gets a new folder."""

import shutil
from pathlib import Path

import pytest

import rollcast
from benchmarks.local_run import LocalRun
from rollcast.local.folder import RunFolder
from rollcast.storage.checkpoints import checkpoint_paths

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.mark.parametrize(
    ("best", "steps", "action", "value"), [(False, 32, 0.009303, 0.6254), (True, 16, 0.009602, 0.69)]
)
def test_a_policy_of_format_1_acts_as_it_did(best, steps, action, value):
    policy = rollcast.load_policy(FORMAT_1, best=best)
    assert policy.steps == steps
    assert [*policy.act([0.6, 0.8, 1]), policy.value([0.6, 0.8, 1])] == pytest.approx([action, value], rel=1e-3)


def test_a_run_of_format_1_resumes_with_its_pending_evaluation(tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "run")
    checkpoint_paths(out)[-1].unlink()
    assert RunFolder(out).read_status().progress.steps == 32
    with LocalRun(shutil.copy(out / "job.yaml", tmp_path / "job.yaml"), out) as run:
        assert run.finish() == 0, run.output
    assert (run.resumed_at, run.record("learner-0")["incarnation"]) == ([24], 2)
    assert "the policy of step 24 has a mean return" in run.log("learner-0")
    assert [row["steps"] for row in run.rows] == [8, 32]
    # Not to the last bit: this may be another CPU.
    again, first = (rollcast.load_policy(folder).value([0.6, 0.8, 1]) for folder in (out, FORMAT_1))
    assert again == pytest.approx(first, rel=1e-4)
