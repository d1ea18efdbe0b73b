from dataclasses import replace

import numpy as np
import pytest

from rollcast.algorithms.league import League
from rollcast.envs.seating import CURRENT, Odds
from rollcast.errors import UnfixableError
from rollcast.policies.weights import Roster
from rollcast.spec.agents import League as Settings
from rollcast.spec.training import Training
from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.learner.learner import shard_config
from rollcast.training.pool.dispatcher import Worker
from rollcast.training.pool.weight_sync import WeightSync
from rollcast.training.protocol import RolloutTask
from tests.helpers.games import HIGHER
from tests.helpers.reference import DQN, TICTACTOE, resumed, save_policy, state_bytes, train, walk_training

SMALL = {"league": {"everySteps": 64, "size": 3}}


def league_of(**settings):
    return League(Settings.model_validate({"everySteps": 10} | settings), [])


def test_the_ratings_and_the_table_are_those_of_a_calculation_by_hand():
    league = league_of()
    league.record([(0, 1)])  # Equal ratings expect 0.5, so a win gains 4 x 0.5.
    assert league.document()["rating"] == 1002
    league.add(10, [])
    # A draw between equals gains nothing. With a lead of 2, the expected score is 1 / (1 + 10^(-2/400)) = 0.502878.
    league.record([(10, 0), (0, -1), (99, 1)])
    assert league.document()["rating"] == pytest.approx(1002 - 4 * 0.502878)
    assert league.metrics(15, final=True) == {
        "rating": 1000.0,
        "snapshots": 2,
        "meanScore": 0.4999,
        "worstScore": 0.4998,  # From 0.5, it moved 2% of the way to 1, and then 2% of the way to 0.
        "table": [
            {"steps": 0, "rating": 1000, "against": {}},
            {"steps": 10, "rating": 1002, "against": {"0": [1, 0, 0]}},
            {"steps": 15, "rating": 1000, "against": {"0": [0, 0, 1], "10": [0, 1, 0]}},
        ],
    }
    assert "table" not in league.metrics(15, final=False)


@pytest.mark.parametrize(("sampling", "shares"), [("uniform", [1, 1]), ("prioritized", [0.01, 0.26])])
def test_prioritized_play_prefers_the_snapshot_that_is_not_beaten(sampling, shares):
    league = league_of(sampling=sampling, selfPlay=0.25)
    league.add(10, [])
    league.record([(0, 1)] * 2000)
    odds, rng = league.roster().odds, np.random.default_rng(0)
    assert odds.probabilities == pytest.approx([0.25, *(0.75 * share / sum(shares) for share in shares)])
    draws = [odds.draw(rng) for _ in range(5000)]
    assert [draws.count(one) / 5000 for one in (CURRENT, 0, 10)] == pytest.approx(odds.probabilities, abs=0.02)


def test_a_full_league_stays_spread_over_the_run():
    league = league_of(size=8)
    for steps in range(1, 10_001):
        if league.is_due(steps):
            league.add(steps, [])
            league.record((one, 1) for one in league.weights)
    kept, table = list(league.weights), league.metrics(10_000, final=False)["table"]
    assert (len(kept), kept[0], kept[-1]) == (8, 0, 10_000)
    assert max(np.diff(kept)) < 2500
    assert {int(steps) for row in table for steps in row["against"]} <= set(kept)


def test_only_the_learning_seat_is_learned_from_and_the_seats_alternate():
    state = train(walk_training(env=HIGHER, agents=SMALL), rounds=0)
    latest = state.policies.latest

    def always(action):
        return [latest.arrays[0] | {"policy.1.bias": np.float32(np.arange(3) == action) * 99}]

    weights = replace(latest, arrays=always(2), roster=Roster(Odds((CURRENT, 0), (0, 1)), {0: always(0)}))
    rollout = RolloutWorker(shard_config(state.training)).run(RolloutTask(0, 0, shard_state=[]), weights).rollout
    [trajectory] = rollout.trajectories
    assert trajectory.lengths.tolist() == [4, 4, 4, 4]  # Each of 2 environments has played 4 games of 2 steps.
    assert set(trajectory.actions.ravel()) == {2}
    assert (rollout.games, rollout.returns) == ([(0, 1)] * 8, [1] * 8)


@pytest.mark.parametrize(
    "changes",
    [
        {"policyLag": 1, "normalize": {"observations": True}},
        {"algorithm": DQN, "agents": SMALL | {"share": False}},
        {"network": {"lstm": 4, "hidden": []}, "evaluation": {"everySteps": 64, "opponents": ["past"]}},
    ],
    ids=["lagged", "two policies", "lstm"],
)
def test_it_resumes_exactly_while_snapshots_are_dropped(tmp_path, changes):
    document = walk_training(env=TICTACTOE, agents=SMALL, steps=640) | changes
    again, straight = resumed(document, 6, tmp_path), train(document)
    assert state_bytes(again) == state_bytes(straight)
    assert again.policies.league.document() == straight.policies.league.document()
    assert len(straight.policies.league.weights) == 3


def test_the_rating_rises_as_it_learns_and_a_warm_start_is_the_first_snapshot(tmp_path):
    algorithm = {"ppo": {"epochs": 2, "learningRate": 0.02}}
    document = walk_training(env=HIGHER, algorithm=algorithm, agents={"league": {"everySteps": 640}}, steps=2560)
    state = train(document)
    assert state.policies.league.metrics(0, final=False)["rating"] > 1100
    first = train(document | {"initialPolicy": save_policy(state, tmp_path)}, rounds=0).policies.league.weights[0][0]
    assert np.array_equal(first["policy.1.bias"], state.policies.latest.arrays[0]["policy.1.bias"])


def test_an_actor_is_sent_each_snapshot_once_and_declines_a_task_without_it():
    document = walk_training(env=HIGHER, agents={"league": {"everySteps": 64}})
    training, actor = Training.model_validate(document), Worker("a")
    sync, sent = WeightSync(training), []
    for rounds in (1, 2):
        sync.publish(train(document, rounds=rounds).policies.latest)
        sent.append(sync.for_next_task(actor)[0])
    assert [list(weights.roster.snapshots) for weights in sent] == [[0, 64], [128]]
    worker, task = RolloutWorker(shard_config(training)), RolloutTask(0, 0, shard_state=[])
    assert [worker.run(task, sent[index]).declined for index in (1, 0, 1)] == [True, False, False]
    sync.forget(actor)
    assert list(sync.for_next_task(actor)[0].roster.snapshots) == [0, 64, 128]


def test_it_needs_two_agents_that_learn():
    with pytest.raises(UnfixableError, match="at least two agents learn"):
        train(walk_training(agents=SMALL))
