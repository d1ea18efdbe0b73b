"""Jobs with several learners, whose processes are killed, frozen and interrupted."""

import os
import re
import signal
from pathlib import Path

import pytest

from benchmarks.faults import kill
from tests.helpers.reference import IMPALA, PRIORITIZED_DQN, walk_training

pytestmark = pytest.mark.integration

IRREGULAR_NETWORK = {"custom": {"name": "tests.helpers.custom_models:IrregularEncoder"}, "hidden": [16]}


def job(learners=2, **changes):
    evaluation = {"everySteps": 10**6, "episodes": 3}
    training = walk_training(checkpoint={"everySeconds": 0.2}, evaluation=evaluation, seed=2, **changes)
    return {"training": training, "learner": {"replicas": learners}, "faultTolerance": {"peerTimeoutSeconds": 2}}


def group_start_steps(run):
    """The steps at which the group has formed."""
    return [int(step) for step in re.findall(r"learn together from step (\d+)", run.log("learner-0"))]


def inject_and_wait_for_a_new_group(run, fault):
    before = len(group_start_steps(run))
    fault()
    run.wait(lambda: len(group_start_steps(run)) > before, "the group to form again")


def listening_addresses(pid):
    """The addresses that a process listens on, in the kernel's notation."""
    sockets = {os.path.realpath(link).rpartition("[")[2][:-1] for link in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and row[9] in sockets}


def test_the_weights_are_those_of_an_undisturbed_run_whichever_learner_dies(start, throttle, tmp_path):
    spec = job(policyLag=1, normalize={"observations": True})
    undisturbed = start(spec, out=tmp_path / "undisturbed")
    assert undisturbed.finish() == 0, undisturbed.output
    assert undisturbed.rows[-1]["evalReturn"] > 22  # Untrained, this seed scores under 2.
    assert "WARNING" not in undisturbed.log("learner-1").split("learner 0 has finished the job")[1]

    run = start(spec, throttled=True)
    run.wait(lambda: run.checkpoints, "a checkpoint")
    assert listening_addresses(run.pid("learner-0")) == listening_addresses(run.pid("learner-1")) == {"0100007F"}
    inject_and_wait_for_a_new_group(run, lambda: kill(run, "learner-1"))
    inject_and_wait_for_a_new_group(run, lambda: kill(run, "learner-0"))
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert min(group_start_steps(run)[1:]) > 0
    assert (run.policy, run.status["reproducible"]) == (undisturbed.policy, True)
    assert run.status["restarts"] == {"job-learner-0": 1, "job-learner-1": 1}


def test_a_learner_that_is_told_to_stop_waits_for_the_save_and_a_large_state_reaches_the_next(start, throttle):
    limit = 2**20
    spec = job(algorithm=PRIORITIZED_DQN, network={"hidden": [300, 300]}, steps=2560)
    spec["training"]["checkpoint"] = {"everySeconds": 3600}
    spec["faultTolerance"]["maxMessageBytes"] = limit
    run = start(spec, throttled=True)
    steps = run.wait(lambda: run.steps > 256 and run.steps, "gradient steps")
    inject_and_wait_for_a_new_group(run, lambda: os.kill(run.pid("learner-1"), signal.SIGTERM))
    assert "job-learner-1 is stopping, so" in run.log("learner-0")
    assert group_start_steps(run)[1] >= steps
    assert run.checkpoints[-1].stat().st_size > limit
    throttle.unlink()
    assert (run.finish(), run.status["reproducible"]) == (0, True), run.output


@pytest.mark.parametrize("saved", [True, False])
def test_the_other_learner_waits_for_a_learner_0_that_is_killed_as_it_exits(start, tmp_path, saved):
    (freeze_file := tmp_path / "freeze").touch()
    spec = job(
        network={"custom": {"name": "tests.helpers.custom_models:FreezeAtExitEncoder"}, "hidden": [16]}, steps=640
    )
    run = start(spec, env={"FREEZE_FILE": str(freeze_file)})
    run.wait(lambda: "learner 0 has finished the job" in run.log("learner-1"), "the job's end")
    policy = run.policy
    (run.out / "policy.safetensors").unlink()
    if not saved:
        run.checkpoints[-1].unlink()
    freeze_file.unlink()
    os.kill(run.pid("learner-0"), signal.SIGKILL)
    assert run.finish() == 0, run.output
    assert (run.policy, run.status["restarts"]) == (policy, {"job-learner-0": 1})
    assert len(group_start_steps(run)) == (1 if saved else 2)


@pytest.mark.repeat
def test_three_dqn_learners_survive_a_freeze_and_an_interrupt(start, throttle, tmp_path):
    spec = job(3, algorithm=PRIORITIZED_DQN, network=IRREGULAR_NETWORK)
    undisturbed = start(spec, out=tmp_path / "undisturbed")
    assert undisturbed.finish() == 0, undisturbed.output

    run = start(spec, throttled=True)
    run.wait(lambda: run.steps > 256, "gradient steps")

    def freeze():
        os.kill(pid := run.pid("learner-2"), signal.SIGSTOP)
        run.wait(lambda: "job-learner-2 was lost, so" in run.log("learner-0"), "its loss")
        os.kill(pid, signal.SIGCONT)

    inject_and_wait_for_a_new_group(run, freeze)
    run.advance()
    run.process.send_signal(signal.SIGINT)
    assert (run.finish(), run.status["restarts"]) == (130, {})
    assert int(run.checkpoints[-1].stem) == run.steps < 3840
    throttle.unlink()
    again = start(spec)
    assert again.finish() == 0, again.output
    assert (again.policy, again.status["reproducible"]) == (undisturbed.policy, True)


def test_an_async_job_learns_with_two_and_a_sync_job_says_when_their_number_changes(start, tmp_path):
    run = start(job(algorithm=IMPALA, mode="async", steps=6400, inference="remote"), out=tmp_path / "async")
    assert run.finish() == 0, run.output
    assert run.rows[-1]["evalReturn"] > 22

    assert start(job(1, steps=128)).finish() == 0
    run = start(job(2, steps=256))
    assert (run.finish(), run.status["reproducible"]) == (0, False)
    assert "the number of learners (2 against 1)" in run.status["reproducibleReason"]
