"""The commands that start no job, and the package as it is installed."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from benchmarks.local_run import write_job
from tests.helpers.reference import walk_training

ROOT = Path(__file__).parents[2]
MAIN = "from rollcast.cli.app import main; main()"


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/**/*.yaml")), ids=lambda path: path.stem)
def test_the_examples_are_valid(rollcast, example):
    result = rollcast("validate", example)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("command", ["validate", "run"])
def test_a_bad_file_gets_exit_2_and_every_mistake(rollcast, tmp_path, command):
    job = write_job(tmp_path / "job.yaml", {"training": walk_training(shards=0, sed=1), "actor": {"replicas": "2"}})
    result = rollcast(command, job)
    assert result.returncode == 2
    assert [line.split(":")[0].strip() for line in result.stderr.splitlines()[1:]] == [
        "spec.training.shards",
        "spec.training.sed",
        "spec.actor.replicas",
    ]
    assert list(tmp_path.iterdir()) == [job]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "missing.yaml"], "No such file"),
        (["run", ROOT / "examples/cartpole.yaml", "--out", "file"], "cannot use file as the run folder"),
        (["evaluate", "."], "no training has finished there"),
        (["evaluate", ".", "--best"], "no evaluation has finished there"),
        (["evaluate", "file"], "is not a Rollcast policy"),
        (["evaluate", ".", "--episodes", "0"], "--episodes"),
    ],
)
def test_bad_input_gets_exit_2_and_its_cause(rollcast, tmp_path, arguments, cause):
    (tmp_path / "file").write_text("text")
    result = rollcast(*arguments)
    assert (result.returncode, cause in result.stderr, "Traceback" in result.stderr) == (2, True, False)


@pytest.mark.parametrize(
    ("env", "code", "verdict"),
    [
        ({}, 0, "is deterministic in all 50 episodes"),
        ({"kwargs": {"unseeded": True}}, 1, "has randomness that reset(seed) does not set"),
        ({"kwargs": {"leaks": True}}, 1, "49 of 50 episodes depend on the ones before them"),
        ({"kwargs": {"leaks": True}, "freshEachEpisode": True}, 0, "is deterministic"),
    ],
)
def test_check_tells_what_keeps_an_environment_from_replaying(rollcast, tmp_path, monkeypatch, env, code, verdict):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    job = write_job(
        tmp_path / "job.yaml", {"training": walk_training(env={"factory": "tests.helpers.toy_envs:walk", **env})}
    )
    result = rollcast("check", job)
    assert (result.returncode, verdict in result.stdout + result.stderr) == (code, True)


def test_help_and_the_runner_import_nothing_heavy():
    heavy = "{'torch', 'gymnasium', 'kopf', 'kubernetes'} & set(sys.modules)"
    result = python(
        f"import atexit, sys, rollcast.local.runner; atexit.register(lambda: print({heavy})); {MAIN}", "--help"
    )
    assert result.stdout.endswith("set()\n")
    assert "evaluate" in result.stdout


def test_the_version_is_the_projects(rollcast):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert rollcast("--version").stdout == f"rollcast {project['version']}\n"


@pytest.mark.parametrize(
    ("missing", "changes", "message"),
    [
        ("gymnasium", [], 'this needs gymnasium, from the extra rollcast[lite]: run pip install ".[lite]"'),
        ("torch", ["--set", "spec.training.network.lstm=4"], '".[train]" in a clone of Rollcast. The job needs torch'),
    ],
)
def test_a_missing_extra_gives_the_install_command(missing, changes, message):
    result = python(
        f"import sys; sys.modules['{missing}'] = None; {MAIN}", "run", ROOT / "examples/cartpole.yaml", *changes
    )
    assert (result.returncode, message in result.stderr) == (2, True)


@pytest.mark.parametrize("flag", ["--metric", "--figure"])
def test_plot_takes_the_metric_under_either_spelling(rollcast, tmp_path, flag):
    result = rollcast("plot", ROOT / "tests/storage/format-1/ppo", flag, "valueLoss", "--out", "out.svg")
    assert result.returncode == 0, result.stderr
    assert "valueLoss" in (tmp_path / "out.svg").read_text()
