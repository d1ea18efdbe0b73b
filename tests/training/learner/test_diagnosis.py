"""The metrics that describe learning, and the warnings that rest on them."""

import math

import numpy as np
import pytest

import rollcast
from rollcast.envs.probe import describe_env
from rollcast.spec.training import Training
from rollcast.training.learner.diagnosis import Diagnosis
from rollcast.training.learner.learner import shard_config
from tests.helpers.reference import SAC, train, walk_training

BANDIT = {"factory": "tests.helpers.toy_envs:ContinuousBandit"}
HEALTHY = {"approximateKl": 0.02, "entropy": 0.5}


def warnings_after(updates, **training):
    """Each update is its metrics, the mean return and the progress."""
    training = Training.model_validate(walk_training(**training))
    diagnosis = Diagnosis(training, describe_env(shard_config(training).env))
    return " ".join(text for update in updates for text in diagnosis.after_update(*update))


@pytest.mark.parametrize(
    ("updates", "training", "words"),
    [
        ([(HEALTHY, 1, 0.1)] * 9, {}, None),
        ([({"approximateKl": 0.3}, 1, 0.1), (HEALTHY, 1, 0.1)] * 9, {}, None),
        ([({"approximateKl": 0.3}, 1, 0.1)] * 3, {}, "Lower learningRate or epochs"),
        ([({"approximateKl": 5}, 1, 0.1)], {}, "Lower learningRate or epochs"),
        ([({"entropy": 0.001}, 1, 0.1)] * 5, {}, "raise entropyCoefficient"),
        ([(HEALTHY, 1, 0.1)] + [({"entropy": 0.001}, 9, 0.9)] * 9, {}, None),
        ([(HEALTHY, 9, 0.1)] + [({"entropy": 0.001}, 1, 0.9)] * 9, {}, "raise entropyCoefficient"),
        ([({"entropy": -1, "actionStd": 0.1}, 1, 0.1)] * 9, {"env": BANDIT}, None),
        ([({"entropy": -9, "actionStd": 0.001}, 1, 0.1)] * 5, {"env": BANDIT}, "raise entropyCoefficient"),
    ],
)
def test_a_warning_needs_a_lasting_or_a_drastic_sign(updates, training, words):
    found = warnings_after(updates, **training)
    assert words in found if words else not found


def test_a_run_with_far_too_high_a_rate_warns(tmp_path):
    result = rollcast.run({"training": walk_training(algorithm={"ppo": {"learningRate": 3}})}, tmp_path, debug=True)
    log = (result.folder / "logs/job-learner-0.log").read_text()
    assert [log.count(words) for words in ("the KL divergence has exploded", "the entropy has collapsed")] == [1, 1]


@pytest.mark.parametrize("network", [{"hidden": [16]}, {"hidden": [16], "lstm": 2}], ids=["core", "torch"])
def test_the_metrics_follow_the_critic_and_the_policy(tmp_path, network):
    algorithm = {
        "ppo": {"epochs": 2, "learningRate": {"start": 0.02, "end": 0}, "initialLogStd": -3, "maxGradNorm": 0.01}
    }
    env = BANDIT | {"wrappers": [{"name": "TimeLimit", "kwargs": {"max_episode_steps": 9}}]}
    still = {"ppo": {"learningRate": 0, "initialLogStd": -3}}
    frozen, learning = (
        rollcast.run(
            {"training": walk_training(env=env, algorithm=one, network=network, steps=steps)},
            tmp_path / name,
            debug=True,
        ).metrics()
        for name, one, steps in (("frozen", still, 64), ("learning", algorithm, 640))
    )
    assert (frozen[0]["episodeLength"], frozen[0]["actionStd"]) == (1, pytest.approx(math.exp(-3)))
    assert learning[0]["gradientNorm"] > 0.1  # It is the norm before clipping.
    assert learning[0]["explainedVariance"] == frozen[0]["explainedVariance"]  # It is that of before the update.


def test_explained_variance_of_a_case_worked_out_by_hand():
    [ppo] = train(walk_training(), rounds=0).policies.algorithms
    assert ppo.explained_variance(np.array([1, 3]), np.array([5.5, 4.5]), 1) == {"explainedVariance": 0.75}
    assert ppo.explained_variance(np.array([2, 2]), np.array([0, 1]), 1) == {}


def test_sac_reports_a_spread_that_narrows(tmp_path):
    rows = rollcast.run({"training": walk_training(env=BANDIT, algorithm=SAC)}, tmp_path, debug=True).metrics()
    assert 0 < rows[-1]["actionStd"] < rows[3]["actionStd"] / 2 and rows[-1]["gradientNorm"] > 0
