"""Whole jobs give one policy file on this CPU and on emulated ones, with any number of threads."""

import json
import os
import platform
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.core.portable_jobs import COMMON, CORE_JOBS, TORCH_JOBS
from tests.helpers.system import ROOT, program

# These must not change by accident: a run that a later release resumes or verifies depends on them.
HASHES = {
    "ppo": "003d1a436fe9a056",
    "impala": "20c71e64b302e5eb",
    "dqn": "9ec51b8e299e5bff",
    "sac": "a5fb7a0aec051616",
    "td3": "77d3c0977dc2000a",
    "cnn": "e062da1081a24778",
    "lstm": "8aae3185178969c6",
}
RECORDED_WITH = {"gymnasium": "1.4.0", "numpy": "2.4.6", "torch": "2.13.0"}
MIXED_STEPS = 9600

SITE = """
import os, sys
name = f"{os.environ.get('COMPONENT_NAME')}:{os.environ.get('ROLLCAST_INCARNATION')}"
cpus = dict(pair.split("=") for pair in os.environ.pop("EMULATE").split()) if name != "None:None" else {}
if name in cpus:
    print("emulating", cpus[name], flush=True)
    os.environ.pop("OPENBLAS_CORETYPE", None)  # The machine may have set it for its own CPU.
    os.execvpe("qemu-x86_64", ["qemu-x86_64", "-cpu", cpus[name], *sys.orig_argv], os.environ | {"EMULATE": ""})
"""

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the other libraries are pinned only on x86-64"),
]


def hashes(jobs, arithmetic="auto", threads=1, cpu=None):
    emulator = [program("qemu-x86_64"), "-cpu", cpu] if cpu else []
    command = [*emulator, sys.executable, "-m", "tests.core.portable_jobs", arithmetic, str(threads), *jobs]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, "cannot be applied" in result.stderr) == (0, False), result.stderr
    return json.loads(result.stdout)


def expected(jobs, arithmetic):
    """With other versions of the libraries, only this CPU's own result can be expected."""
    if all(version(name).partition("+")[0] == recorded for name, recorded in RECORDED_WITH.items()):
        return {job: HASHES[job] for job in jobs}
    return hashes(jobs, arithmetic)


def emulated(*values):
    """Emulation is slow, so CI emulates Haswell and EPYC Rome only in the job on mixed CPUs."""
    return pytest.param(*values, marks=pytest.mark.repeat)


@pytest.mark.parametrize(
    ("cpu", "threads"), [(None, 1), (None, 2), (None, 3), emulated("Haswell", 2), emulated("EPYC-Rome", 1)]
)
def test_jobs_on_the_core_give_the_recorded_policies(cpu, threads):
    assert hashes(CORE_JOBS, threads=threads, cpu=cpu) == expected(CORE_JOBS, "auto")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("cpu", [None, emulated("Haswell"), emulated("EPYC-Rome")])
def test_a_cnn_and_an_lstm_with_portable_give_the_recorded_policies(cpu):
    assert hashes(TORCH_JOBS, "portable", cpu=cpu) == expected(TORCH_JOBS, "portable")


def test_as_a_control_torch_with_native_differs_from_portable():
    assert hashes(["lstm"], "native") != expected(["lstm"], "portable")


@pytest.mark.repeat
@pytest.mark.timeout(600)
def test_as_a_control_torch_with_native_differs_on_another_makers_cpu():
    other = "EPYC-Rome" if "GenuineIntel" in Path("/proc/cpuinfo").read_text() else "Haswell"
    assert hashes(["lstm"], "native", cpu=other) != hashes(["lstm"], "native")


@pytest.fixture
def start_mixed(start, tmp_path):
    """Starts a job in which some incarnations, given as NAME:NUMBER=CPU, are emulated."""
    program("qemu-x86_64")
    (tmp_path / "sitecustomize.py").write_text(SITE)
    env = {"factory": "benchmarks.throttle:make", "kwargs": {"id": "Pendulum-v1"}}
    training = COMMON | CORE_JOBS["ppo"] | {"env": env, "steps": MIXED_STEPS, "rolloutSteps": 16, "network": {}}
    training |= {"waitForAllActors": True, "checkpoint": {"everySeconds": 0.2}}
    quiet = start({"training": training}, out=tmp_path / "quiet")
    assert quiet.finish() == 0, quiet.output

    def start_mixed(emulated):
        variables = {"EMULATE": emulated, "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
        spec = {"training": training, "actor": {"replicas": 2}, "faultTolerance": {"peerTimeoutSeconds": 60}}
        return start(spec, env=variables, throttled=True), quiet

    return start_mixed


def test_a_job_on_mixed_cpus_whose_learner_moves_ends_like_a_quiet_one(start_mixed, throttle):
    run, quiet = start_mixed("job-actor-1:1=EPYC-Rome job-learner-0:2=Haswell")
    run.wait(lambda: run.checkpoints and run.metrics("actor-1")["rollcast_actor_steps_total"], "steps", pause=0.2)
    os.kill(run.pid("learner-0"), signal.SIGKILL)
    # An emulated learner is slow, so it moves back once it has saved an update of its own.
    run.wait(lambda: run.resumed_at and int(run.checkpoints[-1].stem) > run.resumed_at[0], "an emulated update")
    os.kill(run.pid("learner-0"), signal.SIGKILL)
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert "emulating EPYC-Rome" in run.log("actor-1") and "emulating Haswell" in run.log("learner-0")
    assert 0 < run.resumed_at[0] < run.resumed_at[1] < MIXED_STEPS
    assert (run.policy, run.status["reproducible"]) == (quiet.policy, True)


def test_an_actor_that_differs_gets_no_tasks_while_another_matches(start_mixed, throttle):
    run, quiet = start_mixed("job-actor-0:1=Nehalem")  # It has no AVX2, so NumPy cannot be pinned.
    run.wait(lambda: run.steps and "job-actor-0 gets no tasks, because" in run.status["message"], "the message")
    assert run.metrics("actor-0")["rollcast_actor_steps_total"] == 0
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert (run.policy, run.status["reproducible"]) == (quiet.policy, True)
