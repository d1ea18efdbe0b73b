"""The kit under `rollcast run`."""

import os
import re
import signal
from pathlib import Path

from benchmarks.local_run import LocalRun, write_job

EXAMPLE = Path(__file__).parents[2] / "examples/episodic"
PROGRAM = ["python", "-m", "tests.episodic.program"]


def start(folder, *marks, **policy):
    folder.mkdir(exist_ok=True)
    for mark in marks:
        (folder / mark).touch()
    roles = {"learner": {"command": [*PROGRAM, "learn"]}, "actor": {"command": [*PROGRAM, "act"], "replicas": 2}}
    return LocalRun(write_job(folder / "job.yaml", roles | {"faultTolerance": policy}), folder / "run")


def seeds(run, actor):
    return [int(seed) for seed in re.findall(r"seed (\d+)\.", run.log(actor))]


def kill_during(run, seed, victim):
    actor = f"actor-{seed % 2}"
    run.wait(lambda: seed in seeds(run, actor), f"the episode of seed {seed}")
    os.kill(run.pid(victim), signal.SIGKILL)
    (run.out.parent / f"gate-{seed}").unlink()


def test_the_example_learns(tmp_path):
    for name in ("job.yaml", "meeting.py"):
        (tmp_path / name).write_text((EXAMPLE / name).read_text())
    with LocalRun(tmp_path / "job.yaml", tmp_path / "run") as run:
        assert (run.finish(), run.status["restarts"]) == (0, {})
    assert float(re.search(r"mean test return = (\S+)", run.output)[1]) > -6
    assert (run.out / "models.safetensors").exists()


def test_a_killed_worker_and_a_killed_learner_leave_the_same_models(tmp_path):
    with start(tmp_path / "calm") as calm, start(tmp_path / "rough", "gate-11", "gate-25") as rough:
        kill_during(rough, 11, "actor-1")
        kill_during(rough, 25, "learner-0")
        assert (calm.finish(), rough.finish()) == (0, 0)
    assert rough.status["restarts"] == {"job-actor-1": 1, "job-learner-0": 1}
    assert "resuming after 12 episodes" in rough.log("learner-0")
    # Only what was interrupted is played again.
    assert sorted(seeds(rough, "actor-0") + seeds(rough, "actor-1")) == sorted([*range(40), 11, 24, 25])
    assert (rough.out / "models.safetensors").read_bytes() == (calm.out / "models.safetensors").read_bytes()


def test_training_goes_on_without_a_worker_that_will_not_return(tmp_path):
    with start(tmp_path, "gate-11", maxRejoinTimes=0) as run:
        kill_during(run, 11, "actor-1")
        assert run.finish() == 0
    assert "going on without the episodes of job-actor-1" in run.log("learner-0")
    assert seeds(run, "actor-0") == [*range(0, 12, 2), *range(12, 26)]


def test_a_workers_exception_fails_the_job_with_its_cause(tmp_path):
    with start(tmp_path, "fault-5", maxRejoinTimes=0) as run:
        assert (run.finish(), run.status["phase"]) == (1, "Failed")
    assert "ZeroDivisionError: the simulator broke" in run.status["message"]
    assert "roll_out failed in job-actor-1" in run.output
