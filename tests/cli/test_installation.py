"""Rollcast as pip installs it: with a compiler or without one, and with torch or without it."""

import os
import subprocess
import sys

import pytest

from tests.helpers.system import ROOT

MAIN = "import rollcast; print(rollcast.__file__); from rollcast.cli.app import main; main()"
RUN = ["run", ROOT / "examples/cartpole.yaml", "--out", "run", "--set", "spec.training.steps=512"]


def install(folder, source, **variables):
    """Returns a function that runs the installed command. With `torch=False`, no process can import torch."""
    options = ["--no-deps", "--no-index", "--no-build-isolation", "-t", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], env=os.environ | variables, check=True)
    (folder / "without_torch").mkdir()
    (folder / "without_torch/sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")

    def rollcast(*arguments, torch):
        path = os.pathsep.join(map(str, [folder / "site", *[folder / "without_torch"] * (not torch)]))
        command, env = [sys.executable, "-c", MAIN, *arguments], os.environ | {"PYTHONPATH": path}
        result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert result.stdout.startswith(str(folder / "site"))
        return result.returncode, result.stdout + result.stderr

    return rollcast


def test_a_source_archive_builds_the_core_and_then_no_process_needs_torch(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path], cwd=ROOT, check=True)
    rollcast = install(tmp_path, *tmp_path.glob("*.tar.gz"))
    code, output = rollcast(*RUN, "--set", "spec.training.inference=remote", torch=False)
    assert (code, "with the compiled core" in output, "warning" in output) == (0, True, False), output
    for command in ("evaluate", "plot", "verify"):
        assert rollcast(command, "run", torch=False)[0] == 0, command
    image = "spec.training.env={factory: 'gymnasium:make', kwargs: {id: 'ale_py:ALE/Pong-v5'}}"
    code, output = rollcast(*RUN, "--out", "images", "--set", image, torch=False)
    assert (code, "The job needs torch because its observation has images" in output) == (1, True), output


@pytest.mark.integration
def test_without_a_compiler_it_installs_and_says_that_it_uses_torch_or_what_to_install(tmp_path):
    rollcast = install(tmp_path, ROOT, CC="no-such-compiler")
    code, output = rollcast(*RUN, torch=False)
    assert (code, "rollcast[train]" in output, "install a C compiler" in output) == (2, True, True), output
    code, output = rollcast(*RUN, torch=True)
    assert (code, "warning: the job learns with torch" in output, "on cpu, with torch" in output) == (0, True, True)
