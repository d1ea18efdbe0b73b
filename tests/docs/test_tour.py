"""The code tour names real code, and its recipe for an algorithm works as it is written."""

import json
import os
import re
import shutil
import subprocess
import textwrap

import pytest

from benchmarks.local_run import ROLLCAST, write_job
from rollcast.storage.checkpoints import checkpoint_paths
from tests.helpers.docs import blocks
from tests.helpers.reference import walk_training
from tests.helpers.system import ROOT


def test_every_class_and_method_that_the_tour_names_exists():
    prose = re.sub(r"```.*?```", "", (ROOT / "docs/tour.md").read_text(), flags=re.DOTALL)
    classes = {}
    for path in (ROOT / "runtime/rollcast").rglob("*.py"):
        for name, body in re.findall(r"^class (\w+)(.*?)(?=^\S|\Z)", path.read_text(), re.DOTALL | re.MULTILINE):
            classes[name] = classes.get(name, "") + body
    named = re.findall(r"`([A-Z]\w*[a-z]\w*|PPO)(?:\.(\w+))?`", prose)
    assert len(named) > 40
    for cls, member in named:
        assert cls in classes, cls
        assert re.search(rf"def {member}\(|self\.{member}\b", classes[cls]) or not member, f"{cls}.{member}"


@pytest.mark.integration
def test_one_file_one_settings_class_and_one_line_add_an_algorithm_that_learns_resumes_and_exports(tmp_path):
    package = shutil.copytree(ROOT / "runtime/rollcast", tmp_path / "source/rollcast")
    module, settings, line = blocks("tour.md", "python")
    (package / "algorithms/a2c.py").write_text(module)
    registry, start, field = package / "spec/algorithms.py", "class AlgorithmRegistry(", "    ppo: PPOSettings"
    text = registry.read_text().replace(start, f"{settings}\n\n{start}")
    registry.write_text(text.replace(field, textwrap.indent(line, "    ") + field))

    def rollcast(*arguments, code=0):
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [package.parent, ROOT]))}
        done = subprocess.run([ROLLCAST, *map(str, arguments)], env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    checkpoints = {"everySeconds": 1e-9, "keep": 30}
    training = walk_training(algorithm={"a2c": {"learningRate": 0.03, "gamma": 0.5}}, checkpoint=checkpoints)
    job, out = write_job(tmp_path / "job.yaml", {"training": training, "learner": {"replicas": 2}}), tmp_path / "run"
    assert "async is for" in rollcast("validate", job, "--set", "spec.training.mode=async", code=2)
    rollcast("run", job, "--out", out)
    assert json.loads(rollcast("evaluate", out, "--json"))["meanReturn"] > 23  # At random, it is about 8.
    assert "output action" in rollcast("export", out, "--onnx", tmp_path / "policy.onnx")

    straight = (out / "policy.safetensors").read_bytes()
    for path in [out / "policy.safetensors", *checkpoint_paths(out)[1:]]:
        path.unlink()
    rollcast("run", job, "--out", out)
    assert (out / "policy.safetensors").read_bytes() == straight
