"""From `rollcast init` to a deployed policy, by the commands and the snippets of the docs."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import imageio_ffmpeg
import pytest
import yaml
from matplotlib.image import imread
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rollcast as package
from benchmarks.local_run import ROLLCAST, write_job
from rollcast.policies.policy_file import read_weights
from tests.helpers.docs import blocks
from tests.helpers.reference import final_policy, walk_training
from tests.helpers.system import ROOT

pytestmark = pytest.mark.xdist_group("project")


def commands(text):
    lines = [
        shlex.split(line, comments=True)
        for block in re.findall("```sh\n(.*?)```", text, re.S)
        for line in block.splitlines()
    ]
    return [words for words in lines if words[:1] in (["rollcast"], ["cd"])]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Where the README's first commands leave a user, who then follows the README of the new project."""
    cwd, ran = tmp_path_factory.mktemp("home"), []
    for program, *arguments in commands((ROOT / "README.md").read_text().partition("On Kubernetes")[0]):
        if program == "cd":
            cwd /= arguments[0]
        else:
            subprocess.run([ROLLCAST, *arguments], cwd=cwd, check=True)
            ran.append(arguments[0])
    for _, *arguments in commands((cwd / "README.md").read_text())[1:3]:
        subprocess.run([ROLLCAST, *arguments], cwd=cwd, check=True)
        ran.append(arguments[0])
    assert ran == ["init", "run", "evaluate", "verify", "evaluate", "export"]
    return cwd


@pytest.fixture
def project_as_cwd(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    yield project
    sys.modules.pop("environment", None)


def test_the_new_project_learns_and_its_metrics_reach_tensorboard(project):
    rows = [json.loads(line) for line in (project / "runs/first/metrics.jsonl").read_text().splitlines()]
    assert rows[0]["info"]["success"] < 0.5 and rows[-1]["info"]["success"] >= 0.95
    events = EventAccumulator(str(project / "runs/first/tensorboard")).Reload()
    for tag, values in {
        "info/success": [r["info"]["success"] for r in rows],
        "entropy": [r["entropy"] for r in rows],
    }.items():
        assert [event.step for event in events.Scalars(tag)] == [row["steps"] for row in rows]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(values)


def test_the_learning_curve_has_both_lines_and_the_video_moves(project):
    pixels = (imread(project / "runs/first/curve.png")[100:, :, :3] * 255).round()
    for colour in ((31, 119, 180), (255, 127, 14)):
        assert (pixels == colour).all(axis=2).any()
    facts, *frames = imageio_ffmpeg.read_frames(str(project / "landing.mp4"))
    assert (facts["size"], facts["fps"], len(set(frames)) > 20) == ((200, 200), 10, True)


def test_the_docs_snippets_solve_the_task_with_the_policy_and_with_onnxruntime(project_as_cwd):
    landed = []
    for number, code in enumerate(blocks("results.md", "python")):
        (project_as_cwd / f"snippet{number}.py").write_text(code)
        landed.append(runpy.run_path(f"snippet{number}.py"))
    assert [names["info"]["success"] for names in landed] == [True, True]
    assert landed[1]["action"] == pytest.approx(landed[0]["action"], abs=1e-4)


def test_the_projects_readme_trains_with_the_same_command_and_init_overwrites_nothing(project, rollcast):
    readme = commands((ROOT / "README.md").read_text())
    assert commands((project / "README.md").read_text())[0] in readme
    again = rollcast("init", project)
    assert (again.returncode, "already has environment.py" in again.stderr) == (2, True)


def test_a_run_from_python_starts_from_the_earlier_policy(project_as_cwd):
    names = {}
    exec(blocks("running.md", "python")[1], names)
    assert max(row["meanReturn"] for row in names["result"].evaluations()) >= 0.3
    exec(blocks("running.md", "python")[0], names)
    result, first = names["result"], read_weights("runs/first")[0].arrays[0]
    assert (result.phase, result.steps, result.policy().steps) == ("Succeeded", 2048, 2048)
    assert result.metrics()[0]["info"]["success"] >= 0.9
    assert result.figures() == result.metrics()
    second = read_weights(result.folder)[0].arrays[0]
    assert second["normalizer.std"] == pytest.approx(first["normalizer.std"], rel=0.05)

    with pytest.raises(package.RunFailedError, match=r"runs/first does not fit this job: .*critic\.0\.bias is \(64,\)"):
        changes = {"spec.training.initialPolicy": "runs/first", "spec.training.network.hidden": [8]}
        package.run("job.yaml", "runs/misfit", changes, debug=True)


def test_plot_puts_seeds_in_one_band_and_names_what_differs(project, rollcast, tmp_path):
    job = yaml.safe_load((project / "runs/first/job.yaml").read_text())
    for name, seed, gamma, top in (("a", 1, 0.9, 1), ("b", 2, 0.9, 3), ("c", 1, 0.5, 7)):
        job["spec"]["training"]["seed"], job["spec"]["training"]["algorithm"]["ppo"]["gamma"] = seed, gamma
        (tmp_path / name).mkdir()
        (tmp_path / name / "job.yaml").write_text(json.dumps(job))
        (tmp_path / name / "metrics.jsonl").write_text(
            f'{{"steps":1,"meanReturn":0}}\n{{"steps":9,"meanReturn":{top}}}'
        )
    result = rollcast("plot", ".", "--out", "out.svg")
    assert "ppo.gamma=0.9: 2 run(s), ending at 1, 3" in result.stdout
    texts = [text for text in ElementTree.parse(tmp_path / "out.svg").getroot().itertext() if "gamma" in text]
    assert texts == ["drone ppo.gamma=0.9 (mean and range of 2 runs)", "drone ppo.gamma=0.5"]
    missing = rollcast("plot", "a", "--figure", "loss")
    assert (missing.returncode, "no run has the metric loss; they have meanReturn" in missing.stderr) == (2, True)


@pytest.mark.integration
def test_debug_stops_at_a_breakpoint_and_trains_the_same_weights(tmp_path):
    source = "from tests.helpers.toy_envs import Walk\n"
    source += "def make():\n    secret = 6 * 7\n    if first:\n        breakpoint()\n"
    (tmp_path / "mine.py").write_text(f"first = [1]\n{source}    return Walk()\n")
    training = walk_training(steps=256, policyLag=1, evaluation={"everySteps": 128})
    job = write_job(tmp_path / "job.yaml", {"training": training | {"env": {"factory": "mine:make"}}})

    def debug(typed):
        command, env = (
            [ROLLCAST, "run", job, "--debug", "--out", tmp_path / "run"],
            os.environ | {"PYTHONPATH": str(ROOT)},
        )
        return subprocess.run(command, input=typed, env=env, capture_output=True, text=True, timeout=120)

    assert debug("quit\n").returncode == 130
    result = debug("p secret\nfirst.clear()\ncontinue\n")
    assert (result.returncode, "(Pdb) 42" in result.stdout) == (0, True), result.stderr
    (tmp_path / "straight.safetensors").write_bytes(final_policy(training))
    ours, straight = (package.load_policy(tmp_path / name) for name in ("run", "straight.safetensors"))
    assert ours.value([0.5, 0.5]) == straight.value([0.5, 0.5])
    assert json.loads((tmp_path / "run/status.json").read_text())["phase"] == "Succeeded"


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"training": walk_training(sed=1)}, "spec.training.sed: unknown field; did you mean seed"),
        (
            {"training": walk_training(seed=print)},
            "it has a builtin_function_or_method; a class or a function can only",
        ),
        ({"training": walk_training(env={"factory": "__main__:Env"})}, "this script or notebook has not defined Env"),
        ("missing.yaml", "cannot be read"),
    ],
)
def test_run_refuses_a_bad_job_before_it_makes_a_folder(job, cause, tmp_path):
    with pytest.raises(package.JobError, match=cause):
        package.run(job, tmp_path / "run")
    assert not (tmp_path / "run").exists()
