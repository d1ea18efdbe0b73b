"""Run folders that earlier releases wrote. These files are never regenerated: a new format gets a new folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rollcast
from benchmarks.local_run import LocalRun
from rollcast.envs.factory import EnvConfig
from rollcast.envs.probe import describe_env
from rollcast.envs.spec import EnvSpec
from rollcast.local.folder import RunFolder
from rollcast.policies.network import InferenceNetwork
from rollcast.policies.policy import Team
from rollcast.policies.policy_file import read_policy
from rollcast.policies.weights import TrunkSpec
from rollcast.storage.checkpoints import checkpoint_paths
from rollcast.telemetry.metrics_file import read_rows

FORMAT_1 = Path(__file__).with_name("format-1")
FORMAT_2 = Path(__file__).with_name("format-2")
FORMAT_3 = Path(__file__).with_name("format-3")
FORMAT_4 = Path(__file__).with_name("format-4")
# The most by which one update of these runs, on other random actions, moves a weight.
ONE_UPDATE = 0.01


def probe(folder, best=False):
    """The policy's steps, and its action and value for one observation."""
    policy, observation = rollcast.load_policy(folder, best=best), [0.6, 0.8, 1]
    if isinstance(policy, Team):
        policy, observation = policy["player_2"], np.zeros((3, 3, 2))
    return [policy.steps, *np.ravel(policy.act(observation)), policy.value(observation)]


@pytest.mark.parametrize(
    ("run", "best", "steps", "action", "value"),
    [
        ("ppo", False, 32, 0.009303, 0.6254),
        ("ppo", True, 16, 0.009602, 0.69),
        ("sac", False, 32, 0.3544, -0.3939),
        ("sac", True, 8, 0.4944, -0.2641),
        ("dqn-agents", False, 32, 5, 0.4045),
        ("dqn-agents", True, 32, 5, 0.4045),
    ],
)
def test_a_policy_of_format_1_acts_as_it_did(run, best, steps, action, value):
    assert probe(FORMAT_1 / run, best) == pytest.approx([steps, action, value], rel=1e-3)


def outputs(folder):
    network = InferenceNetwork(read_policy(folder)[0])
    spaces, size = network.spaces, network.spec.trunk.recurrent_size
    packed, state = np.ones((1, *spaces.packed_shape), spaces.observation.dtype), np.zeros((1, size), "f4")
    return np.concatenate([array for array in network.forward(packed, state) if array is not None], axis=1)[
        0, [0, 1, -1]
    ]


@pytest.mark.parametrize(
    ("run", "expected"), [("memory", [-0.0011544, -0.0002565, 0.0030826]), ("own", [-0.003429, -0.0063185, -0.0063185])]
)
def test_a_run_of_format_2_acts_as_it_did_and_resumes(tmp_path, run, expected):
    assert outputs(FORMAT_2 / run) == pytest.approx(expected, rel=1e-3)
    out = shutil.copytree(FORMAT_2 / run, tmp_path / "run")
    checkpoint_paths(out)[-1].unlink()
    (out / "policy.safetensors").unlink()
    result = rollcast.run(out / "job.yaml", out, debug=True)
    assert [row["steps"] for row in result.figures()][:: len(result.figures()) - 1] == [8, 32]
    assert not result.reproducible  # This release draws other random numbers.
    assert outputs(out) == pytest.approx(expected, abs=ONE_UPDATE)


def decision(folder):
    """The policy's action and value for one observation."""
    policy = rollcast.load_policy(folder)
    screen = {"screen": np.full((4, 32, 32), 99, np.uint8), "time": [1]}
    arguments = {"scaled": [0], "masked": [[1], [0, 0, 1, 1, 1]], "frames": [screen]}[folder.name]
    return [*np.ravel(policy.act(*arguments)), policy.value(*arguments)]


@pytest.mark.parametrize(
    ("run", "expected"),
    [("scaled", [22.5578, 0.997594]), ("masked", [2.0, 1.0, 0.592044]), ("frames", [1.0, -0.119715])],
)
def test_a_run_of_format_3_acts_as_it_did_and_resumes(tmp_path, run, expected):
    assert decision(FORMAT_3 / run) == pytest.approx(expected, rel=1e-4)
    out = shutil.copytree(FORMAT_3 / run, tmp_path / run)
    checkpoint_paths(out)[-1].unlink()
    (out / "policy.safetensors").unlink()
    result = rollcast.run(out / "job.yaml", out, debug=True)
    assert [row["steps"] for row in result.metrics()] == [8, 16, 24, 32]
    assert [row["steps"] for row in result.evaluations()] == [16, 32]
    assert decision(out) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("run", "expected"), [("league", [64.0, 4.0, 0.548935]), ("td3", [32.0, 0.762357, -0.440759])])
def test_a_run_of_format_4_acts_as_it_did_and_resumes(tmp_path, run, expected):
    assert probe(FORMAT_4 / run) == pytest.approx(expected, rel=1e-4)
    out = shutil.copytree(FORMAT_4 / run, tmp_path / run)
    checkpoint_paths(out)[-1].unlink()
    (out / "policy.safetensors").unlink()
    rollcast.run(out / "job.yaml", out, debug=True)
    assert probe(out) == pytest.approx(expected, rel=1e-4)
    ours, theirs = (read_rows(folder / "metrics.jsonl")[-1].get("league") for folder in (out, FORMAT_4 / run))
    assert ours == theirs


def test_a_policy_of_format_1_that_took_an_image_as_numbers_still_fits_its_environment():
    now = describe_env(EnvConfig(factory="tests.helpers.space_envs:ImageBandit"))
    document = now.to_document()
    for field in ("image", "leaves", "tree"):
        del document["parts"][0]["spaces"]["observation"][field]
    then = EnvSpec.from_document(document)
    assert (then.difference(now), then.groups[0].spaces.observation.size) == (None, 8 * 8 * 3)
    assert not TrunkSpec().is_needed_for(then.groups[0].spaces)


@pytest.mark.integration
@pytest.mark.parametrize("name", ["ppo", "sac", "dqn-agents"])
def test_a_run_of_format_1_resumes_with_its_pending_evaluation(tmp_path, name):
    out = shutil.copytree(FORMAT_1 / name, tmp_path / "run")
    checkpoint_paths(out)[-1].unlink()
    assert RunFolder(out).read_status().progress.steps == 32
    with LocalRun(shutil.copy(out / "job.yaml", tmp_path / "job.yaml"), out) as run:
        assert run.finish() == 0, run.output
    assert (run.resumed_at, run.record("learner-0")["incarnation"]) == ([24], 2)
    assert "the policy of step 24 has a mean return" in run.log("learner-0")
    assert "replay buffer has lost" not in run.output
    assert (run.rows[0]["steps"], run.rows[-1]["steps"]) == (8, 32)
    assert "an earlier release" in run.status["reproducibleReason"]
    ours, theirs = (read_policy(folder)[0].arrays for folder in (out, FORMAT_1 / name))
    for arrays, expected in zip(ours, theirs, strict=True):
        assert all(
            np.allclose(arrays[key], expected[key], atol=ONE_UPDATE) for key in expected if "normalizer" not in key
        )
