"""What a run records about itself, and `rollcast verify`."""

import json
import subprocess

import pytest

from benchmarks.local_run import write_job
from tests.helpers.reference import walk_training
from tests.helpers.system import ROOT, program

ENV = """
import gymnasium

def make():
    steps = iter(range(10**9))
    return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: REWARD)
"""


@pytest.mark.integration
def test_a_run_matches_until_its_code_changes_and_then_the_update_and_the_module_are_named(rollcast, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "my_env.py").write_text(ENV.replace("REWARD", "reward"))
    training = walk_training(env={"factory": "my_env:make"}, steps=640, spotChecks=False)
    job = write_job(project / "job.yaml", {"training": training})
    git = [program("git"), "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    assert rollcast("run", job, "--out", "run").returncode == 0

    [entry] = json.loads((tmp_path / "run/provenance.json").read_text())
    assert entry["gitCommit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert (list(entry["code"]), {"numpy", "gymnasium"} <= entry["libraries"].keys()) == (["my_env"], True)
    before = {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    assert "the same in all 10 rows, up to update 10 (step 640)" in rollcast("verify", "run").stdout

    # The rewards now differ from each environment's 21st step on, which is in the third round.
    (project / "my_env.py").write_text(ENV.replace("REWARD", "reward + (next(steps) >= 20)"))
    result = rollcast("verify", "run", "--steps", 100)
    assert (result.returncode, "up to update 2 (step 128)" in result.stdout) == (0, True), result.stderr
    result = rollcast("verify", "run")
    assert (result.returncode, "first differ at update 3 (step 192)" in result.stderr) == (1, True), result.stderr
    assert "The module my_env has changed." in result.stderr
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("folder", "message"),
    [(ROOT / "docs", "is not a run folder"), (ROOT / "tests/storage/format-1/ppo", "an earlier release trained it")],
)
def test_a_folder_that_cannot_be_verified_is_refused(rollcast, folder, message):
    result = rollcast("verify", folder)
    assert (result.returncode, message in result.stderr) == (2, True)
