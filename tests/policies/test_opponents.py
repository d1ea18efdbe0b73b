"""Evaluation against opponents, and policies that are frozen, scripted or started from their own files."""

import json

import numpy as np
import pytest

import rollcast as package
from rollcast.errors import UnfixableError
from rollcast.policies.opponents import past_opponents
from rollcast.storage.checkpoints import save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.learner.learner import shard_config
from rollcast.training.learner.state import TrainingState
from tests.helpers.games import HIGHER
from tests.helpers.reference import (
    DQN,
    HARBOUR,
    TICTACTOE,
    resumed,
    returns_of,
    save_policy,
    state_bytes,
    train,
    walk_training,
)
from tests.helpers.system import ROOT

ALWAYS = "tests.helpers.games:Always"
QUICK = walk_training(env=HIGHER, algorithm={"ppo": {"epochs": 2, "learningRate": 0.03}}, steps=640)


def right(**role):
    return {"agents": {"policies": [{"name": "other", "agents": ["right"], **role}]}}


def last_evaluation(document, opponents, **settings):
    state = train(document | {"evaluation": {"everySteps": 64, "episodes": 6, "opponents": opponents} | settings})
    return RolloutWorker(shard_config(state.training)).run(state.evaluations.pending_tasks()[-1])


def test_the_policy_takes_each_seat_and_only_its_own_return_counts(tmp_path):
    equal = save_policy(train(QUICK), tmp_path)
    result = last_evaluation(QUICK, [ALWAYS, equal, "past"])
    assert result.eval_returns == [1] * 6 + [0] * 6  # It always names 2. Past versions do not count beside others.
    assert [(one.wins, one.draws, one.losses) for one in result.matches.values()][:2] == [(6, 0, 0), (0, 6, 0)]
    assert len(last_evaluation(QUICK, ["past"], sample=True).eval_returns) == 6


def test_a_mistyped_class_is_refused_before_training():
    with pytest.raises(UnfixableError, match="cannot import the player nowhere:Player"):
        train(QUICK | {"evaluation": {"everySteps": 64, "opponents": ["nowhere:Player"]}}, rounds=0)


def test_a_checkpoint_keeps_an_opponent_whose_file_is_gone(tmp_path):
    rival = train(QUICK | {"network": {"hidden": [3], "activation": "elu"}}, rounds=1)
    document = QUICK | {"evaluation": {"everySteps": 64, "opponents": [save_policy(rival, tmp_path)]}}
    checkpoint = train(document, rounds=1).to_checkpoint()
    (tmp_path / "policy.safetensors").unlink()
    [kept] = train(document, rounds=2, checkpoint=checkpoint).evaluations.pending_tasks()[-1].opponents[0].versions
    assert (kept.spec, kept.digest()) == (rival.policies.spec, rival.policies.latest.without_critics().digest())


def test_past_snapshots_get_the_frozen_policies_that_they_leave_out(tmp_path):
    agents = {"league": {"everySteps": 64}, "policies": [{"name": "keeper", "agents": ["keeper"], "frozen": True}]}
    state = train(walk_training(env=HARBOUR, agents=agents), rounds=2)
    save_checkpoint(Fence.acquire(tmp_path, "run", 1), state.to_checkpoint(), keep=1)
    versions = [one.versions[0] for one in past_opponents(str(tmp_path), state.policies.latest)]
    assert [(one.steps, all(one.arrays)) for one in versions] == [(0, True), (64, True)]


def test_an_opponent_takes_the_place_of_a_scripted_player():
    document = QUICK | right(scripted=ALWAYS, kwargs={"action": 2})
    assert returns_of(document) == {"left": 0, "right": 0}
    assert last_evaluation(document, [ALWAYS]).eval_returns == [1] * 6


def test_past_versions_are_bounded_and_pending_evaluations_keep_theirs_over_a_resume():
    state = train(QUICK | {"steps": 960, "evaluation": {"everySteps": 64, "opponents": ["past"]}})

    def opponents(one):
        return [[(v.steps, v.digest()) for v in task.opponents[0].versions] for task in one.evaluations.pending_tasks()]

    before = opponents(state)
    assert [len(versions) for versions in before] == [*range(1, 9), *[8] * 7]
    assert (before[-1][0][0], before[-1][-1][0]) == (896, 0)
    assert opponents(TrainingState.from_checkpoint(state.training, state.to_checkpoint(), {})) == before
    for steps in list(state.evaluations.pending):
        state.evaluations.record(steps, [0])
    assert len({name.partition("/")[0] for name in state.to_checkpoint().arrays if name.startswith("past-")}) == 8


@pytest.mark.parametrize(
    ("changes", "opponent", "cause"),
    [
        ({"env": {"id": "CartPole-v1"}}, "random", "needs a PettingZoo environment with at least two agents"),
        ({}, "randm", "randm does not exist. An opponent is random, past"),
        ({}, str(ROOT / "tests/storage/format-1/ppo"), "is for one agent, and the environment has agents that step"),
        ({}, "tests.helpers.games:Higher", "needs a method act"),
        (right(scripted="random"), "past", "only one agent learns"),
        ({"env": TICTACTOE}, ALWAYS, "the action 1, which is not allowed"),
        ({"agents": {"policies": [{"name": "all", "agents": ["*"], "frozen": True}]}}, "random", "nothing would learn"),
    ],
)
def test_an_opponent_that_cannot_play_is_refused(changes, opponent, cause):
    with pytest.raises(UnfixableError, match=cause):
        last_evaluation(QUICK | {"steps": 64} | changes, [opponent])


def test_a_frozen_policy_starts_from_its_own_file_and_neither_learns_nor_explores(tmp_path):
    document = QUICK | {"algorithm": {"dqn": DQN["dqn"] | {"exploration": {"end": 1}}}, "steps": 1280}
    earlier = train(document)
    state = train(document | {"seed": 2} | right(frozen=True, initialPolicy=save_policy(earlier, tmp_path)))
    (frozen, learning), [expected] = state.policies.latest.arrays, earlier.policies.latest.arrays
    assert all(np.array_equal(frozen[name], expected[name]) for name in expected)
    assert not np.array_equal(learning["policy.0.weight"], expected["policy.0.weight"])
    # The learning agent acts at random. It never wins, and its return alone is the job's.
    assert set(state.to_checkpoint().state["counters"]["recent_returns"]) == {-1, 0}


def test_a_scripted_player_is_resimulated_and_stays_out_of_the_team(tmp_path):
    policies = [{"name": "bot", "agents": ["player_1"], "scripted": "tests.helpers.games:Drifting"}]
    document = walk_training(env=TICTACTOE, agents={"policies": policies}, steps=192, rolloutSteps=3)
    assert state_bytes(resumed(document, 3, tmp_path)) == state_bytes(state := train(document))
    assert list(package.load_policy(save_policy(state, tmp_path))) == ["player_2"]


def test_a_run_stops_at_its_return_against_an_opponent_and_the_commands_show_its_progress(tmp_path, rollcast):
    evaluation = {
        "everySteps": 128,
        "episodes": 50,
        "opponents": ["random", "past"],
        "sample": True,
        "stopAtReturn": 0.5,
    }
    training = QUICK | {"agents": {"league": {"everySteps": 64}}, "evaluation": evaluation, "steps": 6400}
    training["algorithm"] = {"ppo": {"epochs": 1, "learningRate": 0.02}}
    result = package.run({"training": training}, tmp_path / "run", debug=True)
    first, *_, last = result.evaluations()
    assert first["meanReturn"] < 0.5 <= last["meanReturn"] == last["opponents"]["random"]["meanReturn"]
    assert sum(last["opponents"]["past"][outcome] for outcome in ("wins", "draws", "losses")) == 50

    scores = rollcast("evaluate", tmp_path / "run", "--opponent", ALWAYS, "--opponent", "past", "--json", cwd=ROOT)
    against = json.loads(scores.stdout)["opponents"]
    assert against[ALWAYS] == {"meanReturn": 1, "wins": 10, "draws": 0, "losses": 0}
    assert list(against)[1:3] == ["step 0", "step 64"]
    report = rollcast("report", tmp_path / "run", "--metric", "opponents/past/wins")
    assert f"| {last['opponents']['past']['wins']} " in report.stdout, report.stderr
    assert "<th>rating</th><th>vs 0</th><th>vs 64</th>" in (tmp_path / "report.html").read_text()
