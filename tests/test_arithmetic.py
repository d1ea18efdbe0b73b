"""`training.arithmetic`, in new processes, because a library reads its pins only once."""

import subprocess
import sys

import pytest

from benchmarks.local_run import write_job
from rollcast import core
from tests.helpers.system import ROOT

pytestmark = pytest.mark.skipif("avx2" not in core.instruction_sets(), reason="only x86-64 with AVX2 is pinned")
SMALL = {"env": {"id": "CartPole-v1"}, "steps": 1, "rolloutSteps": 4, "algorithm": {"ppo": {}}}


@pytest.mark.parametrize(
    ("arithmetic", "expected"),
    [("auto", ["Haswell", None]), ("portable", ["Haswell", "COMPATIBLE"]), ("native", ["Nehalem", None])],
)
def test_the_setting_reaches_actors_debug_runs_and_evaluate(rollcast, tmp_path, monkeypatch, arithmetic, expected):
    for name, value in {"PINS_FILE": tmp_path / "pins", "PYTHONPATH": ROOT, "OPENBLAS_CORETYPE": "Nehalem"}.items():
        monkeypatch.setenv(name, str(value))
    training = SMALL | {"env": {"factory": "tests.helpers.toy_envs:walk_that_logs_its_pins"}, "arithmetic": arithmetic}
    job = write_job(tmp_path / "job.yaml", {"training": training})
    for command in (["run", job, "--out", "run"], ["run", job, "--debug"], ["evaluate", "run/policy.safetensors"]):
        (tmp_path / "pins").write_text("")
        result = rollcast(*command)
        assert (result.returncode, "cannot be applied" in result.stderr) == (0, False), result.stderr
        assert set((tmp_path / "pins").read_text().splitlines()) == {str(expected)}


@pytest.mark.parametrize(("imported", "warns"), [("os", False), ("numpy", True)])
def test_a_program_that_has_imported_numpy_is_told_and_keeps_its_variables(tmp_path, imported, warns):
    code = (
        f"import os, {imported}, rollcast\n"
        f"for out in 'ab': rollcast.run({{'training': {SMALL}}}, out, debug=True)\n"
        "assert 'NPY_DISABLE_CPU_FEATURES' not in os.environ"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "had already imported NumPy" in result.stderr) == (0, warns), result.stderr
