"""The jobs, code, commands and links that the docs show have to work."""

import json
import os
import re
import subprocess
import sys
from functools import reduce
from operator import getitem

import pytest
import yaml
from jsonschema import Draft202012Validator
from typer.main import get_command

import rollcast
from rollcast.cli.app import app
from rollcast.spec.loader import job_from, load_job, read_objects
from rollcast.spec.yaml_dialect import read_documents
from rollcast.sweeps.validation import parse_sweep
from rollcast.telemetry.prometheus import METRICS
from tests.helpers.docs import blocks
from tests.helpers.reference import TICTACTOE, mean_return, train, walk_training
from tests.helpers.system import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    ("page", "name"), [("running.md", "acrobot"), ("from-sb3.md", "cartpole"), ("tutorial.md", "drone")]
)
def test_each_whole_job_is_valid(page, name, tmp_path):
    (tmp_path / "job.yaml").write_text(blocks(page, "yaml")[0])
    assert load_job(tmp_path / "job.yaml").metadata.name == name


@pytest.mark.parametrize(
    "page",
    [
        "algorithms.md",
        "many-agents.md",
        "commander.md",
        "environments.md",
        "networks.md",
        "from-sb3.md",
        "forks.md",
        "losses.md",
        "self-play.md",
    ],
)
def test_each_piece_of_a_job_is_valid(page, tmp_path):
    pieces = [block for block in blocks(page, "yaml") if not block.startswith("apiVersion")]
    assert pieces
    for piece in pieces:
        (tmp_path / "piece.yaml").write_text(piece)
        [settings] = read_objects(tmp_path / "piece.yaml")
        job_from({"training": {"env": {"id": "CartPole-v1"}, "steps": 1, "algorithm": {"ppo": {}}} | settings.value})


@pytest.mark.parametrize(
    ("heading", "algorithm"), [("PPO", "ppo"), ("A2C", "ppo"), ("DQN", "dqn"), ("SAC", "sac"), ("TD3", "td3")]
)
def test_the_defaults_compared_with_sb3s_are_our_defaults(heading, algorithm):
    section = re.search(f"(?s)\n#+ {heading}\n(.*?)\n#", (ROOT / "docs/from-sb3.md").read_text())[1]
    rows = re.findall(r"(?m)^\|[^|]+\| ([\d.]+) \| `([\w.]+)` \| (\*\*)?([\d.]+)\** \|$", section)
    job = job_from({"training": {"env": {"id": "CartPole-v1"}, "steps": 1, "algorithm": {algorithm: {}}}})
    training = job.spec.training.document()
    assert len(rows) >= 5
    for theirs, field, bold, ours in rows:
        default = reduce(getitem, field.split("."), training | training["algorithm"][algorithm])
        assert (float(ours), bool(bold)) == (default, float(theirs) != default), field


def test_the_sweep_of_the_manual_is_valid():
    whole, objective = (read_documents(block)[0].value for block in blocks("sweeps.md", "yaml"))
    assert parse_sweep(whole | {"spec": whole["spec"] | objective}).spec.strategy.name == "pbt"


def test_the_commander_of_the_manual_trains(tmp_path, monkeypatch):
    (tmp_path / "gravity.py").write_text(blocks("commander.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    state = train(walk_training(steps=64, **yaml.safe_load(blocks("commander.md", "yaml")[0])))
    assert state.to_checkpoint().state["settings"] == ['{"g": 2}']


def test_the_loss_and_the_player_of_the_manual_train(tmp_path, monkeypatch):
    (tmp_path / "smooth.py").write_text(blocks("losses.md", "python")[0])
    (tmp_path / "players.py").write_text(blocks("self-play.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    agents = {"policies": yaml.safe_load(blocks("self-play.md", "yaml")[-1])["agents"]["policies"][-1:]}
    changes = yaml.safe_load(blocks("losses.md", "yaml")[0]) | {"env": TICTACTOE, "agents": agents}
    assert train(walk_training(rolloutSteps=32, steps=5000, **changes)).episodes.mean_return > 0


def test_the_a2c_of_the_manual_learns():
    [a2c] = [
        yaml.safe_load(block.replace("7e-4", "0.0007"))
        for block in blocks("algorithms.md", "yaml")
        if "epochs: 1," in block
    ]
    assert mean_return(walk_training(steps=16_000, **a2c)) > 20


def test_the_network_of_the_manual_learns(tmp_path, monkeypatch):
    (tmp_path / "bearing.py").write_text(blocks("networks.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    [network] = [
        piece
        for block in blocks("networks.md", "yaml")
        if "custom" in (piece := yaml.safe_load(block)).get("network", ())
    ]
    limit = {"name": "TimeLimit", "kwargs": {"max_episode_steps": 30}}
    env = {"factory": "rollcast.cli.project.environment:Landing", "wrappers": [limit]}
    algorithm = {"ppo": {"epochs": 2, "learningRate": 0.02, "gamma": 0.8}}
    assert (
        train(walk_training(env=env, algorithm=algorithm, rolloutSteps=32, steps=10_000, **network)).episodes.infos[
            "success"
        ]
        >= 0.8
    )


@pytest.mark.parametrize("page", ["storage.md", "kubernetes.md", "learners.md", "tracking.md", "simulators.md"])
def test_each_spec_is_valid(page):
    specs = [d["spec"] for block in blocks(page, "yaml") if (d := next(yaml.safe_load_all(block))).keys() == {"spec"}]
    assert specs
    for spec in specs:
        job_from(spec | {"training": walk_training() | spec.get("training", {})})


def test_every_command_and_flag_in_the_manual_exists():
    known = get_command(app).commands
    pages = [*PAGES, ROOT / "runtime/rollcast/cli/project/README.md"]
    found = [
        use
        for page in pages
        for use in re.findall(r"(?m)(?:^[ $]*|`)rollcast ([a-z][a-z-]*)([^`#\n]*)", page.read_text())
    ]
    assert {name for name, _ in found} == known.keys()
    for name, rest in found:
        assert set(re.findall(r"--[a-z-]+", rest)) <= {flag for p in known[name].params for flag in p.opts}, name


def test_the_schema_takes_every_example_and_finds_mistakes():
    validator = Draft202012Validator(json.loads((ROOT / "docs/job.schema.json").read_text()))
    validator.check_schema(validator.schema)
    for path in ROOT.glob("examples/**/*.yaml"):
        validator.validate(job := read_objects(path)[0].value)
    job["spec"] |= {"actr": {}, "actor": {"replicas": -1}}
    assert sorted(error.json_path for error in validator.iter_errors(job)) == ["$.spec", "$.spec.actor.replicas"]


def test_the_master_and_the_worker_talk(tmp_path):
    env = os.environ | {"ROLLCAST_REGISTRY": tmp_path.as_uri()}
    master, worker = (
        subprocess.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE, text=True)
        for code in blocks("messaging.md", "python")
    )
    assert (master.communicate(timeout=60)[0], master.returncode, worker.wait(60)) == ("49\n", 0, 0)


def test_every_metric_is_documented():
    assert set(re.findall(r"rollcast_\w+", (ROOT / "docs/metrics.md").read_text())) == METRICS.keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("contents", ["README.md", "docs/index.md", "mkdocs.yml"])
def test_each_table_of_contents_lists_every_page(contents):
    listed = set(re.findall(r"[\w-]+\.md", (ROOT / contents).read_text()))
    assert {page.name for page in PAGES} - listed <= {"README.md", "index.md"}


def test_the_api_page_lists_every_export_once():
    listed = re.findall(r"(?m)^::: rollcast\.(\w+)$", (ROOT / "docs/api.md").read_text())
    assert sorted(listed) == dir(rollcast)


def test_each_error_that_troubleshooting_quotes_is_in_the_source():
    source = "\n".join(path.read_text() for path in ROOT.glob("runtime/**/*.py"))
    table = (ROOT / "docs/troubleshooting.md").read_text().partition("## Other problems")[0]
    quotes = re.findall("`([^`]+)`", " ".join(re.findall(r"(?m)^\| (`.*?) \|", table)))
    # Python and the job supply these parts of a message.
    variable = r"\.\.\.|No module named|s3://"
    parts = {part.strip(" ,") for quote in quotes for part in re.split(variable, quote)}
    assert quotes
    assert [part for part in parts if part not in source] == []
