"""A mistake in a sweep is refused before anything runs."""

import re

import pytest

from rollcast.spec.loader import full_path
from rollcast.spec.problems import JobError
from rollcast.sweeps.validation import BUILT_IN_METRICS, parse_sweep, sweep_warnings
from tests.helpers.sweeps import RATE, RATES, sweep_document
from tests.helpers.system import ROOT

PPO, GRID, PBT = "training.algorithm.ppo", {"grid": {}}, {"pbt": {"everySteps": 640}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"parameters": {f"{PPO}.learningRat": RATES[RATE]}}, "learningRat: unknown field; did you mean learningRate?"),
        ({"parameters": {"training.algoritm.ppo.epochs": {"values": [1]}}}, "did you mean algorithm?"),
        ({"parameters": {"training.algorithm.dqn.gamma": {"values": [1]}}}, "needs exactly one of ppo"),
        ({"parameters": {f"spec.{RATE}": RATES[RATE]}}, f"should be a path below job, such as {RATE}"),
        ({"parameters": {f"{RATE}.start": RATES[RATE]}}, "has no part start"),
        ({"parameters": {"training..seed": {"values": [1]}}}, "should be a path"),
        ({"parameters": {f"{PPO}.gamma": {"min": 0.9, "max": 1.1}}}, "gamma: should be less than or equal to 1"),
        ({"parameters": {f"{PPO}.gamma": {"values": [0.9, "high"]}}}, 'should be a number; found "high"'),
        ({"parameters": {f"{PPO}.epochs": {"min": 1, "max": 2.5}}}, "takes whole numbers"),
        ({"parameters": {RATE: {"min": 0.1, "max": 0.01}}}, "has min 0.1, which should be below its max"),
        ({"parameters": {RATE: {"min": 0, "max": 1, "log": True}}}, "a log range must be above 0"),
        ({"parameters": {RATE: {"min": 0}}}, "needs either values, or min and max"),
        ({"parameters": {RATE: {"values": [1], "log": True}}}, "takes no min, max, log or integer"),
        ({"parameters": {RATE: {"values": []}}}, "at least 1 item"),
        ({"parameters": {RATE: [1, 2]}}, "should be a mapping"),
        ({"parameters": {RATE: {"value": [1]}}}, "did you mean values?"),
        ({"parameters": RATES | {PPO: {"values": [{}]}}}, f"overlaps the parameter {PPO}"),
        ({"parameters": {"training.seed": {"values": [1]}}, "seeds": [1]}, "does not go with seeds"),
        ({"parameters": {"storage.url": {"values": ["s3://a/b"]}}}, "cannot be varied"),
        ({"parameters": {"training.steps": {"values": [64]}}, "strategy": PBT}, "cannot be varied in a pbt sweep"),
        ({"parameters": {}}, "is empty, so random has nothing to choose"),
        ({"strategy": GRID}, "needs values, because the strategy is grid"),
        ({"strategy": "grid"}, "should be a mapping, such as {grid: {}}"),
        ({"strategy": {"hyperband": {}}}, "expected one of grid, random, halving, tpe, pbt"),
        ({"strategy": GRID | PBT}, "needs exactly one of grid"),
        ({"strategy": {"random": {"trials": 1000}}, "seeds": [1, 2, 3]}, "has 3,000 trials"),
        (
            {"strategy": {"pbt": {"everySteps": 64}}, "training": {"steps": 2**53}},
            "comparisons, above the limit of 1,000",
        ),
        (
            {
                "strategy": GRID,
                "parameters": {f"training.env.kwargs.k{n}": {"values": [*range(99)]} for n in range(16)},
            },
            "limit of 2,000",
        ),
        ({"strategy": {"pbt": {"everySteps": 63}}}, "is less than one round, of 64 steps"),
        ({"seeds": [1, 1]}, "has a seed twice"),
        ({"objective": {"metric": "evalRetrun"}}, "did you mean evalReturn?"),
        ({"objective": {"metric": "seconds"}}, "depends on the clock"),
        ({"training": {"stopAtSteps": 64}}, "spec.job.training.stopAtSteps: is set by the sweep itself"),
        ({"training": {"evaluation": {"everySteps": 1, "stopAtReturn": 1}}, "strategy": PBT}, "does not go with pbt"),
        ({"training": {"env": {}}}, "spec.job.training.env: needs exactly one of id and factory"),
        ({"training": {"sed": 1}}, "spec.job.training.sed: unknown field; did you mean seed?"),
    ],
)
def test_a_mistake_is_named(fields, words):
    with pytest.raises(JobError, match=re.escape(words)):
        parse_sweep(sweep_document(**fields))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"parameters": {"training.network.hidden": {"values": [[4], [8]]}}, "strategy": PBT}, "each fork keeps"),
        ({"strategy": {"pbt": {"everySteps": 10**6}}}, "never compares the trials"),
        ({"parameters": {RATE: {"values": [1, 2]}}}, "only 2 combinations"),
        ({"parameters": {f"{PPO}.initialLogStd": {"min": -1, "max": 0}}, "strategy": PBT}, "each fork keeps"),
        ({"parameters": {}, "strategy": GRID, "seed": 5}, "grid draws nothing at random"),
        ({"seeds": [1], "training": {"seed": 9}}, "because the sweep has seeds"),
        ({"parameters": {"training.normalize.rewardLimit": {"min": 1, "max": 5}}}, "normalize.rewards is false"),
    ],
)
def test_a_setting_without_an_effect_is_warned_of(fields, words):
    assert [words in text for text in sweep_warnings(parse_sweep(sweep_document(**fields)))] == [True]
    assert sweep_warnings(parse_sweep(sweep_document())) == []


@pytest.mark.parametrize(
    ("kind", "short", "full"),
    [
        ("TrainingJob", "training.seed", "spec.training.seed"),
        ("TrainingJob", "seed", "spec.training.seed"),
        ("TrainingJob", "actor.replicas", "spec.actor.replicas"),
        ("TrainingJob", "spec.seed", "spec.seed"),
        ("TrainingJob", "metadata.name", "metadata.name"),
        ("TrainingSweep", "parallelism", "spec.parallelism"),
        ("TrainingSweep", "seed", "spec.seed"),
        ("TrainingSweep", "training.seed", "spec.job.training.seed"),
        ("TrainingSweep", "steps", "spec.job.training.steps"),
        ("TrainingSweep", "job.image", "spec.job.image"),
        ("TrainingSweep", "parameters.a.b.max", "spec.parameters.a.b.max"),
    ],
)
def test_short_paths(kind, short, full):
    assert ".".join(full_path(short.split("."), kind)) == full


def test_each_documented_metric_of_a_sync_job_can_be_the_objective():
    table = (ROOT / "docs/metrics.md").read_text().partition("## evaluations.jsonl")[0]
    names = {name for cell in re.findall(r"(?m)^\| (`.*?) \|", table) for name in re.findall(r"`(\w+)`", cell)}
    others = {"seconds", "stepsPerSecond", "agentReturns", "info", "league", "weightsHash", "policyLag", "staleSteps"}
    assert names - others == set(BUILT_IN_METRICS)
