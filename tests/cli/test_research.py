"""`evaluate`, `export`, `fork` and `report`, on runs and sweeps."""

import csv
import json
import re
import resource
import shutil
import subprocess
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

import rollcast as package
from benchmarks.local_run import ROLLCAST
from rollcast.envs.seeds import Purpose, episode_seed
from rollcast.telemetry.report.statistics import estimate, interquartile_mean, mean
from tests.helpers.reference import walk_training
from tests.helpers.sweeps import RATE, ROUND, sweep_document
from tests.helpers.system import ROOT
from tests.helpers.toy_envs import Walk

pytestmark = pytest.mark.xdist_group("research")
AWKWARD = ['=HYPERLINK("x")', "<script>alert(1)</script>", "a|b *c* é"]


class FailsWithOneSeed(Walk):
    def reset(self, *, seed=None, options=None):
        if seed == episode_seed(1, Purpose.TRAINING_EPISODES, 0, 0):
            raise RuntimeError("unlucky")
        return super().reset(seed=seed)


def labelled_walk(label):
    if label == "unlucky":  # The other seed has the highest score of all.
        return TransformReward(FailsWithOneSeed(), lambda reward: reward + 100)
    if label == "broken":
        raise RuntimeError("<b>no such level</b>")
    return Walk(offset=len(label) / 10)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    changes = [{"atSteps": 64, "set": {"algorithm.ppo.learningRate": 0.01}}]
    training = walk_training(steps=640, checkpoint={"everySteps": 300}, changes=changes)
    training["env"] = {"factory": "rollcast.cli.project.environment:Landing", "kwargs": {"wind": 0.02}}
    training["env"]["wrappers"] = [{"name": "TimeLimit", "kwargs": {"max_episode_steps": 9}}]
    return package.run({"training": training}, tmp_path_factory.mktemp("runs") / "parent", debug=True).folder


def test_evaluate_plays_a_checkpoint_in_another_environment_with_sampled_actions(rollcast, parent):
    def evaluated(*arguments):
        return json.loads(rollcast("evaluate", *arguments, "--json", "--episodes=3").stdout)

    plain = evaluated(parent, "--at=300")
    assert plain == evaluated(parent / "checkpoints/000000000320.safetensors")
    assert plain["meanReturn"] == pytest.approx(np.mean(plain["returns"]))
    assert (plain["lengths"], plain["info"]) == ([9] * 3, [{"success": 0}] * 3)
    sampled = evaluated(parent, "--at=320", "--sample")
    assert sampled == evaluated(parent, "--at=320", "--sample") != plain
    assert evaluated(parent, "--set=env.wrappers[0].kwargs.max_episode_steps=4")["lengths"] == [4] * 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["evaluate", "--at=100"], "The nearest are at 64, 320, 640"),
        (["evaluate", "--set=training.seed=1"], "only the environment can be changed here"),
        (["evaluate", "--set=env.kwarg.wind=1"], "env.kwarg: unknown field; did you mean kwargs?"),
        (["evaluate", "--set=env.id=CartPole-v1"], "but CartPole-v1 now has"),
        (["fork", "--at=320", "--set=shards=1"], "spec.training.shards was 4 and is now 1"),
        (["fork", "--set=algorithm.ppo.epoch=1"], "did you mean epochs?"),
        (["fork", "--out={parent}/inner"], "--out should be a new folder outside"),
        (["report", "--metric=retrun"], "no run has the metric retrun"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(rollcast, parent, tmp_path, arguments, words):
    done = rollcast(arguments[0], parent, *(argument.format(parent=parent) for argument in arguments[1:]))
    assert (done.returncode, words in done.stderr, list(tmp_path.iterdir())) == (2, True, []), done.stderr


def test_fork_goes_on_from_a_checkpoint_and_its_override_wins_over_the_parents_change(rollcast, parent, tmp_path):
    for out, changes in (("same", []), ("frozen", ["--set=algorithm.ppo.learningRate=0"])):
        done = rollcast("fork", parent, "--at=300", "--out", out, "--debug", *changes)
        assert (done.returncode, "Forking" in done.stdout, "warning" in done.stderr) == (0, True, False), done.stderr
    assert (tmp_path / "same/policy.safetensors").read_bytes() == (parent / "policy.safetensors").read_bytes()
    seen = {"drone": np.zeros(2), "pad": np.ones(2)}
    assert package.load_policy(tmp_path / "frozen").value(seen) == package.load_policy(parent, at=320).value(seen)
    assert json.loads((tmp_path / "frozen/status.json").read_text())["reproducible"]


def test_a_fork_has_the_changes_that_its_parent_got_on_a_resume_and_can_be_corrected(rollcast, tmp_path):
    spec = {"training": walk_training(steps=512, checkpoint={"everySteps": 128}, env={"id": "CartPole-v1"})}
    package.run(spec, tmp_path / "parent", {"stopAtSteps": 256}, debug=True)
    change = {"atSteps": 384, "set": {"algorithm.ppo.learningRate": 0.1}}
    parent = package.run(spec, tmp_path / "parent", {"changes": [change]}, debug=True)
    command = "fork", "parent", "--at=128", "--out=fork", "--debug"
    assert "fork: the checkpoint is for" in rollcast(*command, "--set=env.id=Acrobot-v1").stderr
    assert rollcast(*command).returncode == 0 and parent.reproducible
    assert (tmp_path / "fork/policy.safetensors").read_bytes() == (parent.folder / "policy.safetensors").read_bytes()


def test_a_sweep_that_could_not_start_or_write_goes_on_in_its_folder_and_no_other_overwrites_it(rollcast, tmp_path):
    parameters = {"training.network.hidden": {"values": [[4], [256, 256]]}}
    training = {"env": {"id": "CartPole-v1"}, "steps": ROUND}
    document = sweep_document(training=training, parameters=parameters, strategy={"grid": {}})
    (tmp_path / "sweep.json").write_text(json.dumps(document))
    command = ["run", "sweep.json", "--out=out", "--debug"]
    mistyped = rollcast(*command, "--set=env.id=CartPol-v1", "--set=network.hidden=[1]")
    assert (mistyped.returncode, "has no effect, because the sweep varies it" in mistyped.stderr) == (1, True)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (300_000, 300_000))
    full = subprocess.run([ROLLCAST, *command], cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True)
    assert "the sweep has stopped, and can be resumed with the same --out: cannot write" in full.stderr
    assert rollcast(*command).returncode == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert [trial["phase"] for trial in summary["trials"]] == ["Succeeded"] * 2 and summary["reproducible"]
    shutil.rmtree(tmp_path / "out/trials")
    assert "cannot resume out" in rollcast(*command, "--set=steps=128").stderr


def test_the_statistics_of_a_case_worked_out_by_hand():
    scores = [0, 1, 2, 3, 4, 5, 6, 100]
    assert (estimate(scores, mean).value, estimate(scores, interquartile_mean).value) == (15.125, 3.5)
    assert estimate(scores, interquartile_mean) == estimate(scores[::-1], interquartile_mean)
    assert (estimate([2], mean), estimate([1, 3], mean)) == ((2, None, None), (2, 1, 3))
    # The mean of 400 coin flips has a standard error of 0.025.
    assert estimate([0, 1] * 200, mean) == pytest.approx((0.5, 0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.003)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_report_compares_seeds_and_keeps_names_and_settings_as_text(rollcast, tmp_path):
    training = {"env": {"factory": labelled_walk}, "steps": 4 * ROUND}
    parameters = {"training.env.kwargs.label": {"values": [*AWKWARD, "broken", "unlucky"]}}
    document = sweep_document(training=training, parameters=parameters, strategy={"grid": {}}, seeds=[1, 2])
    result = package.run(document, tmp_path / "sweep", debug=True)
    done = rollcast("report", "sweep", "--out", "paper/table.html", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "warning: 3 trial(s) of sweep have failed, and are left out\n")

    with (tmp_path / "paper/table.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["env.kwargs.label"] for row in rows} == {f"'{AWKWARD[0]}", *AWKWARD[1:], "unlucky"}
    assert [rows[-1][name] for name in ("env.kwargs.label", "runs", "failed")] == ["unlucky", "1", "1"]
    assert float(rows[-1]["mean"]) > float(rows[0]["mean"])
    scores = sorted(trial["score"] for trial in result.trials if trial["candidate"] == result.best["candidate"])
    assert [float(rows[0][name]) for name in ("meanLow", "mean", "meanHigh")] == pytest.approx(
        [scores[0], result.best["meanScore"], scores[1]]
    )
    page = Page(tmp_path / "paper/table.html")
    assert {*AWKWARD, "RuntimeError: <b>no such level</b>"} <= set(page.texts) and not {"script", "b"} & set(page.tags)
    assert [link[:18] for link in page.links] == ["data:image/svg+xml"]
    lines = (tmp_path / "paper/table.md").read_text("utf-8").splitlines()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {8} and r"a\|b \*c\* é" in "".join(lines)


def test_a_report_of_pbt_has_its_family_tree_and_plot_takes_a_sweep(rollcast, tmp_path):
    strategy = {"pbt": {"population": 2, "everySteps": 2 * ROUND}}
    result = package.run(sweep_document(training={"steps": 6 * ROUND}, strategy=strategy), tmp_path / "pbt", debug=True)
    assert rollcast("report", ".").returncode == 0
    page = Page(tmp_path / "report.html")
    assert "Family tree of sweep" in page.texts and page.tags.count("g") == len(result.trials) == 4
    assert str(result.best["parameters"][RATE]) in page.texts[page.texts.index("The winner's schedule:") :]
    assert rollcast("plot", "pbt").stdout.count("1 run(s)") == 4


def test_the_sweep_of_a_new_project_is_valid(rollcast):
    done = rollcast("validate", ROOT / "runtime/rollcast/cli/project/sweep.yaml", "--set", "training.steps=1024")
    assert done.stdout.endswith("grid search over 1 parameter, with 9 trials of up to 1,024 steps, 2 at a time\n")
