"""Checkpoints at fixed steps, `stopAtSteps`, `changes` and forks, each in one process."""

import re

import pytest

import rollcast
from rollcast.policies.policy_file import encode_policy, read_policy
from rollcast.storage.checkpoints import checkpoint_paths
from tests.helpers.reference import CURRICULUM, HARBOUR, IMPALA, PRIORITIZED_DQN, SAC, walk_training
from tests.helpers.system import ROOT

NORMALIZED = {"normalize": {"observations": True, "rewards": True}}
FALLING = {"ppo": {"epochs": 1, "learningRate": {"start": 0.01, "end": 0}}}
JOBS = {
    "ppo": ({"algorithm": FALLING, **NORMALIZED}, {"algorithm.ppo.gamma": 0.7, "rewardClip": {"max": 0.5}}),
    "lagging curriculum": ({"policyLag": 1, **CURRICULUM}, {"algorithm.ppo.learningRate": 0.02}),
    "many agents": ({"algorithm": IMPALA, "env": HARBOUR}, {"algorithm.impala.batchShards": 1}),
    "lstm": ({"network": {"hidden": [4], "lstm": 4}}, {"algorithm.ppo.epochs": 2}),
    "dqn": (
        {"algorithm": PRIORITIZED_DQN, "policyLag": 1},
        {"algorithm.dqn.exploration.end": 0.9, "algorithm.dqn.nStep": 1},
    ),
    "sac": ({"algorithm": SAC, "env": {"id": "Pendulum-v1"}, **NORMALIZED}, {"algorithm.sac.batchSize": 8}),
}
OWN_ALGORITHM = {"custom": {"name": "examples.own_algorithm.awr:AWR"}}


@pytest.fixture
def run(tmp_path):
    def run(name, training, overrides=None):
        common = {"steps": 640, "evaluation": {"everySteps": 128, "episodes": 2, "maxEpisodeSteps": 20}}
        common["checkpoint"] = {"everySteps": 300, "everySeconds": 1e-9, "keep": 1}
        result = rollcast.run({"training": walk_training(**common | training)}, tmp_path / name, overrides, debug=True)
        assert result.reproducible
        return result

    return run


def fork_of(parent, steps=300):
    return {"fork": {"from": str(parent.folder), "steps": steps}}


def policy(result):
    return (result.folder / "policy.safetensors").read_bytes()


def timeless(result):
    return [{k: v for k, v in row.items() if k not in ("seconds", "stepsPerSecond")} for row in result.metrics()]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("training", "change"), JOBS.values(), ids=JOBS)
def test_a_fork_equals_its_parent_or_else_a_job_that_declares_its_change(run, training, change):
    parent = run("parent", training)
    before = files(parent.folder)
    assert [int(path.stem) for path in checkpoint_paths(parent.folder)] == [320, 640]
    same = run("same", training | fork_of(parent))
    assert (policy(same), timeless(same), same.evaluations()) == (
        policy(parent),
        timeless(parent),
        parent.evaluations(),
    )

    changed = run("changed", training | fork_of(parent), change)
    declared = run("declared", training | {"changes": [{"atSteps": 300, "set": change}]})
    assert policy(changed) == policy(declared) != policy(parent)
    assert timeless(changed) == timeless(declared)
    assert files(parent.folder) == before

    # A run that stops there has the same policy as that checkpoint, and forks and goes on in the same way.
    stopped = run("stopped", training | {"stopAtSteps": 300})
    assert (stopped.steps, policy(stopped)) == (320, encode_policy(*read_policy(parent.folder, at=300)))
    assert policy(run("stopped", training)) == policy(parent)
    assert policy(run("changed later", training | fork_of(stopped), change)) == policy(changed)


def test_a_fork_with_another_seed_or_environment_starts_new_episodes_and_is_reproducible(run):
    parent = run("parent", {"policyLag": 1})
    forks = [
        run(f"fork-{number}", {"policyLag": 1} | fork_of(parent), change)
        for number, change in enumerate([{"seed": 2}, {"seed": 2}, {"env.kwargs.length": 3}])
    ]
    assert policy(forks[0]) == policy(forks[1]) != policy(parent)
    assert forks[2].metrics()[-1]["episodeLength"] == 3 < parent.metrics()[-1]["episodeLength"]
    assert forks[2].evaluations()[-1]["meanReturn"] <= 3


def test_a_fork_needs_its_parent_only_to_start(run):
    parent = run("parent", training := {"algorithm": PRIORITIZED_DQN})
    expected, source = policy(parent), fork_of(parent)
    run("fork", training | source | {"stopAtSteps": 400})
    parent.folder.rename(parent.folder.with_name("moved"))
    assert policy(run("fork", training | source)) == expected


@pytest.mark.parametrize(
    ("training", "change", "words"),
    [
        ({}, {"fork.steps": 100}, "has no checkpoint at step 100. The nearest are at 320, 640"),
        ({}, {"fork.from": "nowhere"}, "fork: nowhere does not exist"),
        ({}, {"network.hidden": [4]}, "spec.training.network.hidden was [16] and is now [4]"),
        ({}, {"steps": 64}, "below the 320 already done"),
        ({}, {"fork.steps": 640, "algorithm.ppo.epochs": 2}, "nothing would be trained with the new settings"),
        ({}, {"fork.steps": 640, "evaluation.env.kwargs.length": 2}, "evaluation.env was not set"),
        ({}, {"algorithm.ppo.initialLogStd": -3}, "initialLogStd was 0.0 and is now -3.0"),
        ({"algorithm": OWN_ALGORITHM}, {"algorithm.custom.config.rate": 1}, "custom.config was {}"),
    ],
)
def test_a_fork_that_cannot_work_says_why(run, training, change, words):
    with pytest.raises(rollcast.RunFailedError, match=re.escape(words)):
        run("fork", training | fork_of(run("parent", training)), change)


def test_a_change_for_steps_that_are_done_ends_reproducibility_and_a_later_one_does_not(run, tmp_path):
    def changes(steps):
        return {"changes": [{"atSteps": steps, "set": {"algorithm.ppo.epochs": 2}}]}

    for name in ("later", "earlier"):
        run(name, {"stopAtSteps": 320})
    assert policy(run("later", changes(320))) == policy(run("straight", changes(320)))
    late = rollcast.run({"training": walk_training(steps=640, **changes(64))}, tmp_path / "earlier", debug=True)
    assert not late.reproducible


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ([{"atSteps": 1, "set": {"seed": 2}}], "changes[0].set.seed: cannot change during a run"),
        ([{"atSteps": 1, "set": {"algorithm.ppo.epoch": 2}}], "unknown field; did you mean epochs?"),
        ([{"atSteps": 1, "set": {"algorithm.ppo.gamma": 2}}], "gamma: should be less than or equal to 1"),
        ([{"atSteps": 1, "set": {"rewardClip": {}}}], "needs either sign: true, or min or max"),
        ([{"atSteps": 2, "set": {}}, {"atSteps": 2, "set": {}}], "changes[1].atSteps: should be above"),
    ],
)
def test_a_bad_change_is_refused_at_once(run, changes, words):
    with pytest.raises(rollcast.JobError, match=re.escape(words)):
        run("bad", {"changes": changes})


def test_an_unfinished_run_and_a_checkpoint_file_give_a_policy(run):
    parent = run("parent", {"algorithm": OWN_ALGORITHM, **NORMALIZED})
    final, middle = policy(parent), parent.folder / "checkpoints/000000000320.safetensors"
    (parent.folder / "policy.safetensors").unlink()
    assert encode_policy(*read_policy(parent.folder)) == final
    assert [rollcast.load_policy(middle).steps, parent.policy(at=257).steps] == [320, 320]
    frozen = {"algorithm": {"ppo": {"learningRate": 0}}, "initialPolicy": str(middle), **NORMALIZED}
    started = read_policy(run("started", frozen).folder)[0].arrays[0]
    assert (started["policy.0.weight"] == read_policy(middle)[0].arrays[0]["policy.0.weight"]).all()
    with pytest.raises(FileNotFoundError, match="no checkpoint at step 256"):
        parent.policy(at=256)
    with pytest.raises(ValueError, match="either best or at"):
        parent.policy(best=True, at=320)


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/storage/format-*/**/checkpoints/*.safetensors")), ids=str)
def test_the_checkpoints_of_earlier_releases_give_their_runs_policies(path):
    (ours, _), (stored, _) = read_policy(path), read_policy(path.parents[1])
    assert ours.spec == stored.spec and [one.keys() for one in ours.arrays] == [one.keys() for one in stored.arrays]
    assert (ours.digest() == stored.digest()) == (ours.steps == stored.steps)
