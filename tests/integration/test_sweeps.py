"""Sweeps with real processes."""

import json
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress
from random import Random

import psutil
import pytest

import rollcast as package
from benchmarks.local_run import ROLLCAST, LocalRun
from benchmarks.throttle import THROTTLE
from tests.helpers.sweeps import RATE, ROUND, sweep_document
from tests.helpers.system import ROOT

pytestmark = pytest.mark.integration

PBT = {
    "training": {
        "steps": 60 * ROUND,
        "checkpoint": {"everySeconds": 0.05},
        "evaluation": {"everySteps": 640, "sample": True},
    },
    "strategy": {"pbt": {"population": 3, "everySteps": 20 * ROUND, "perturbation": 0.5}},
    "seed": 1,
}


def results(folder):
    return json.loads((folder / "summary.json").read_text()), (folder / "policy.safetensors").read_bytes()


def training_processes(run):
    """The components of this driver's trials that are now training."""
    statuses = [json.loads(path.read_text()) for path in run.out.glob("trials/*/status.json")]
    pids = [one.get("pid") for s in statuses if s["phase"] == "Running" for one in s["components"].values()]
    return [child for child in psutil.Process(run.process.pid).children() if child.pid in pids]


def test_pbt_has_one_result_whatever_is_killed_and_its_winners_job_repeats_it(tmp_path, throttle, rollcast):
    document = sweep_document(**PBT)
    document["spec"]["job"]["faultTolerance"] = {"maxRejoinTimes": 0}  # So each kill ends a whole job.
    (file := tmp_path / "sweep.json").write_text(json.dumps(document))
    with LocalRun(file, tmp_path / "quiet") as quiet:
        assert quiet.finish() == 0, quiet.output
    summary, policy = results(quiet.out)
    assert summary["best"]["parent"] and summary["reproducible"], "the winner should be a fork"

    # The sweep has nine results in all, so none of these three launches can finish it.
    random, out = Random(0), tmp_path / "disturbed"
    for ending, code in ((signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGKILL, -9)):
        throttle.touch()
        with LocalRun(file, out, "--set=parallelism=2", env={THROTTLE: str(throttle)}) as run:
            with suppress(psutil.NoSuchProcess):
                random.choice(run.wait(lambda run=run: training_processes(run), "a trial")).kill()
            throttle.unlink()
            run.wait(lambda run=run: " at step " in run.output, "a result")
            run.process.send_signal(ending)
            assert run.finish() == code, run.output
    with LocalRun(file, out, "--set=parallelism=2") as run:
        assert run.finish() == 0, run.output
    assert results(out) == (summary, policy)

    with LocalRun(out / "job.yaml", tmp_path / "again") as again:
        assert again.finish() == 0, again.output
    assert again.policy == policy and "changes:" in (out / "job.yaml").read_text()
    refused = rollcast("run", file, "--out", out, "--set", "seed=4")
    assert (refused.returncode, "spec.seed was 1 and is now 4" in refused.stderr) == (2, True)
    assert "holds a sweep" in rollcast("run", out / "job.yaml", "--out", out).stderr


def test_a_terminal_shows_a_live_table_and_a_failed_trial_says_why(tmp_path):
    parameters = {RATE: {"values": [0.01]}, "training.env.kwargs.offset": {"values": [0, 1e300]}}
    document = sweep_document(parameters=parameters, strategy={"grid": {}}, parallelism=2)
    (tmp_path / "sweep.json").write_text(json.dumps(document))
    terminal, attached = pty.openpty()
    variables = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm", "COLUMNS": "120", "LINES": "30"}
    command, shown = [ROLLCAST, "run", "sweep.json", "--out", "out"], b""
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=attached, stderr=attached) as process:
        os.close(attached)
        with suppress(OSError):
            while data := os.read(terminal, 65536):
                shown += data
    os.close(terminal)
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown.decode())
    assert process.returncode == 0, text
    assert re.search(r"t000 +Running", text) and re.search(r"t000 +Succeeded .*\n *t001 +Failed", text)
    assert "gave a NaN or infinite observation" in results(tmp_path / "out")[0]["trials"][1]["message"]


def test_halving_gives_its_winner_the_weights_of_one_straight_run_and_python_can_stop_and_resume_it(tmp_path):
    training = {"algorithm": {"ppo": {"epochs": 1, "clipRange": {"start": 0.3, "end": 0}}}, "policyLag": 1}
    document, seen = sweep_document(training=training, strategy={"halving": {"trials": 4, "factor": 2}}), []

    def callback(event):
        seen.append((event.trial, event.kind, event.steps))
        return len(seen) != 35

    stopped = package.run(document, tmp_path / "sweep", debug=True, callback=callback)
    assert (stopped.phase, stopped.message) == ("Suspended", "the callback stopped the sweep")
    result = package.run(document, tmp_path / "sweep", debug=True, callback=callback)
    rows = [event for event in seen if event[1] == "metrics"]
    assert len(rows) == len(set(rows)) == sum(trial["steps"] for trial in result.trials) // ROUND == 55
    straight = package.run(result.folder / "job.yaml", tmp_path / "straight", debug=True)
    assert results(result.folder)[1] == (straight.folder / "policy.safetensors").read_bytes()
    assert (result.eval_return, result.policy().steps) == (straight.eval_return, 27 * ROUND)
