"""Stopping a run and resuming it."""

import os
import resource
import signal
import subprocess

import pytest

from rollcast.storage.checkpoints import newest_checkpoint
from tests.helpers.reference import final_policy, train, walk_training
from tests.helpers.system import program, unavailable

pytestmark = pytest.mark.integration

FREQUENT_CHECKPOINTS = {"everySeconds": 0.01, "keep": 3}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_interrupted_run_saves_first_and_resumes_to_the_same_weights_and_normalizer(start, throttle):
    env = {"factory": "tests.helpers.toy_envs:walk", "kwargs": {"offset": 1000}}
    training = walk_training(env=env, policyLag=1, normalize={"observations": True, "rewards": True})
    stops = []
    for number in (signal.SIGINT, signal.SIGTERM):
        run = start({"training": training}, throttled=True)
        run.wait(lambda run=run: run.status.get("phase") == "Running", "the run to start")
        run.advance()
        run.process.send_signal(number)
        run.process.send_signal(signal.SIGINT)  # The echo from a wrapper is not a second Ctrl-C.
        assert run.finish() == 130
        stops.append(run.steps)
        assert (run.status["phase"], run.status["reason"]) == ("Suspended", "Interrupted")
        assert int(run.checkpoints[-1].stem) == run.steps > 0
        assert f"Interrupted, with a checkpoint at step {run.steps:,}" in run.output

    throttle.unlink()
    run = start({"training": training}, "--set", "spec.actor.replicas=1")
    assert run.finish() == 0
    assert run.resumed_at == stops
    assert run.policy == final_policy(training)
    saved, straight = newest_checkpoint(run.out)[0].arrays, train(training).to_checkpoint().arrays
    assert saved["algorithm/observations.count"] == 3840
    assert saved["algorithm/observations.mean"][0] == pytest.approx(1000, abs=1)
    assert all(saved[name].tobytes() == straight[name].tobytes() for name in straight)
    for key in ("steps", "seconds"):
        values = [row[key] for row in run.rows]
        assert values == sorted(set(values))
    assert run.record("learner-0")["incarnation"] == 3


def test_after_a_failure_and_a_damaged_checkpoint_the_run_goes_on_from_the_one_before(start, throttle):
    spec = {"training": walk_training(checkpoint=FREQUENT_CHECKPOINTS), "faultTolerance": {"maxRejoinTimes": 0}}
    run = start(spec, throttled=True)
    run.wait(lambda: len(run.checkpoints) >= 3, "three checkpoints")
    os.kill(run.pid("learner-0"), signal.SIGKILL)
    assert (run.finish(), run.status["reason"]) == (1, "RestartLimit")
    *_, before, newest = run.checkpoints
    newest.write_bytes(newest.read_bytes()[:-1] + b"\xaa")

    throttle.unlink()
    run = start(spec)
    assert run.finish() == 0
    assert f"warning: {newest} is damaged" in run.output
    assert run.resumed_at == [int(before.stem)]
    assert run.policy == final_policy(spec["training"])
    assert len(run.checkpoints) == 3


def test_a_finished_run_refuses_what_does_not_fit_and_is_extended_by_more_steps(start):
    scheduled = {"ppo": {"epochs": 1, "learningRate": {"start": 0.001, "end": 0}}}
    spec = {"training": walk_training(steps=640, algorithm=scheduled)}
    first = start(spec)
    assert first.finish() == 0
    before, policy = files(first.out), first.policy
    for change in ("env.factory=tests.helpers.toy_envs:ContinuousBandit", "network.hidden=[8]", "shards=2", "steps=64"):
        run = start(spec, "--set", f"spec.training.{change}")
        assert run.finish() == 2
        assert f"does not fit the checkpoint at step 640: spec.training.{change.partition('=')[0]}" in run.output
        assert files(run.out) == before

    saved = {path: path.read_bytes() for path in first.checkpoints}
    for path in saved:
        path.write_text("damaged")
    run = start(spec, "--set", "spec.training.env.factory=tests.helpers.toy_envs:ContinuousBandit")
    assert (run.finish(), "has a finished policy, but no whole checkpoint" in run.output) == (2, True)
    for path, data in saved.items():
        path.write_bytes(data)

    run = start(spec, "--set", "spec.training.steps=1280")
    assert run.finish() == 0
    assert (run.resumed_at, run.steps, run.status["reproducible"]) == ([640], 1280, False)
    assert (
        "differs from a straight run: spec.training.steps was 640 and is now 1280, so schedules stretch" in run.output
    )
    assert run.policy != policy


def test_a_second_run_in_a_folder_that_is_in_use_is_refused(start):
    spec = {"learner": {"command": ["sleep", "600"]}, "actor": {"replicas": 0}}
    first = start(spec)
    pid = first.pid("learner-0")
    second = start(spec | {"learner": {"command": ["true"]}})
    assert second.finish() == 2
    assert "is in use by another run" in second.output
    assert (first.process.poll(), first.pid("learner-0")) == (None, pid)
    assert "sleep" in (first.out / "job.yaml").read_text()


def test_a_folder_with_somebody_elses_files_is_refused(start, tmp_path):
    run = start({"learner": {"command": ["true"]}, "actor": {"replicas": 0}}, out=tmp_path)
    assert run.finish() == 2
    assert "is not a run folder, and a run would overwrite its job.yaml" in run.output


@pytest.fixture
def tiny_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run([program("mount"), "-t", "tmpfs", "-o", "size=600k", "tmpfs", disk]).returncode:
        unavailable("mounting a tmpfs needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_a_clear_error_that_leaves_the_last_checkpoint_whole(start, tiny_disk):
    spec = {"training": walk_training(network={"hidden": [64, 64]}, checkpoint=FREQUENT_CHECKPOINTS | {"keep": 100})}
    run = start(spec, out=tiny_disk)
    assert run.finish() == 1
    assert "No space left on device; the disk is full" in run.output
    assert "Traceback" not in run.output
    checkpoint, damaged = newest_checkpoint(tiny_disk)
    assert (checkpoint.steps, damaged) == (int(run.checkpoints[-1].stem), {})

    subprocess.run(["mount", "-o", "remount,size=50m", tiny_disk], check=True)
    run = start(spec, out=tiny_disk)
    assert run.finish() == 0
    assert (run.resumed_at, run.policy) == ([checkpoint.steps], final_policy(spec["training"]))


def test_an_interrupt_says_when_its_checkpoint_failed(start):
    run = start({"training": walk_training(steps=10**9, network={"hidden": [64, 64]})})
    run.wait(lambda: run.checkpoints and run.steps > 64, "the second update")
    resource.prlimit(run.pid("learner-0"), resource.RLIMIT_FSIZE, (run.checkpoints[0].stat().st_size - 1000,) * 2)
    run.process.terminate()
    assert run.finish() == 130
    assert "the learner failed as it stopped: cannot write" in run.status["message"]
    assert "File too large\nInterrupted, with a checkpoint at step 64." in run.output


def test_an_old_learner_that_wakes_changes_nothing(start, throttle, tmp_path):
    """Its node went silent, so its supervisor started another. Here the test is that supervisor."""
    training = walk_training(checkpoint=FREQUENT_CHECKPOINTS)
    run = start({"training": training}, throttled=True)
    run.wait(lambda: run.checkpoints, "a checkpoint")
    old = run.pid("learner-0")
    os.kill(old, signal.SIGSTOP)
    with open(f"/proc/{old}/environ") as variables, open(f"/proc/{old}/cmdline") as words:  # noqa: PTH123
        env, command = dict(v.split("=", 1) for v in variables.read().split("\0")[:-1]), words.read().split("\0")[:-1]
    throttle.unlink()
    changes = {"ROLLCAST_INCARNATION": "2", "ROLLCAST_TERMINATION_LOG": str(tmp_path / "termination-message")}
    subprocess.run(command, env=env | changes, check=True, capture_output=True, timeout=180)
    learned = [run.out / "policy.safetensors", run.out / "metrics.jsonl", *run.checkpoints]
    before = [path.read_bytes() for path in learned]

    os.kill(old, signal.SIGTERM)  # Which makes it try to save.
    os.kill(old, signal.SIGCONT)
    assert run.wait(lambda: run.record("learner-0").get("lastExit"), "the old learner's end")["incarnation"] == 1
    assert (run.checkpoints, [path.read_bytes() for path in learned]) == (learned[2:], before)
    assert run.policy == final_policy(training)
