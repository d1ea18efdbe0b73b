"""The commander's hooks, and the limits of async mode."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcast import NaiveCommander, register_commander
from rollcast.errors import UnfixableError
from rollcast.training.protocol import TaskResult
from tests.helpers.algorithms import collect
from tests.helpers.reference import DQN, learn, train, walk_training

PAIRS = {"name": "pairs", "imports": ["tests.helpers.commanders"]}


def test_the_hooks_of_a_registered_commander_run_in_order_and_it_can_end_the_job():
    training = walk_training(shards=2, algorithm=DQN, commander=PAIRS | {"config": {"updates": 5}})
    state = train(training)
    assert json.loads(state.to_checkpoint().state["counters"]["commander"])["log"] == [
        *(
            ["get", 0],
            ["get", 1],
            ["judge", 0],
            ["judge", 1],
            ["info", 1],
            ["learned", 16],
            ["info", 2],
            ["learned", 32],
        ),
        *(["judge", 0], ["finish", 0], ["judge", 1], ["finish", 1]),
        *(["info", 3], ["learned", 48], ["info", 4], ["learned", 64]),
        *(["get", 0], ["get", 1], ["judge", 0], ["judge", 1], ["info", 5], ["learned", 80]),
    ]
    assert (state.finished, state.policies.steps, state.scheduler.last_epsilon) == (True, 80, 0.25)
    # Between a task's two rollouts.
    assert (
        train(training, checkpoint=train(training, rounds=2).to_checkpoint()).to_checkpoint().state
        == state.to_checkpoint().state
    )
    assert train(training, checkpoint=state.to_checkpoint()).policies.steps == 80


@pytest.mark.parametrize(
    ("commander", "cause"),
    [
        ({"name": "nobody"}, "no commander is registered as nobody"),
        ({"name": "no_module:Mine"}, "cannot load the commander no_module:Mine: No module named 'no_module'"),
        ({"name": "json:loads"}, "it is not a subclass of rollcast.BaseCommander"),
        ({"name": "rollcast:BaseCommander"}, "(?s)could not be made.*get_collector_task"),
        (PAIRS | {"config": {"update": 1}}, "has no setting 'update'; its default_config has updates, epsilon"),
        *(
            ({"name": "tests.helpers.commanders:FaultyCommander", "config": {"how": how}}, cause)
            for how, cause in {
                "raise": "(?s)failed in get_collector_task:\nTraceback.*KeyError: 'level'",
                "none": "gave no collector task for a whole round",
                "dict": "which is not a CollectorTask",
                "busy": "for one of board.idle_shards",
                "epsilon": "an epsilon that is not between 0 and 1",
                "kwargs": "has env_kwargs that JSON cannot hold",
                "greedy": "not a LearnerTask for 1 to 4 rollouts",
                "idle": "in sync mode, a round is learned from before the next",
                "tuple": "has state that JSON would change",
                "counter": "has state that JSON would change",
                "exit": "(?s)failed in get_collector_task.*SystemExit",
                "set": "has state that JSON cannot hold",
            }.items()
        ),
    ],
)
def test_a_commanders_mistake_is_named(commander, cause):
    with pytest.raises(UnfixableError, match=cause):
        train(walk_training(commander=commander, steps=64))


def test_a_name_cannot_be_taken_from_another_class():
    with pytest.raises(ValueError, match="'naive' is already the name of"):
        register_commander("naive")(type("Mine", (NaiveCommander,), {}))


BANDIT = {"factory": "tests.helpers.toy_envs:ContinuousBandit"}
ROLLOUT = collect(train(walk_training(env=BANDIT), rounds=0), steps=8)


def async_scheduler(**changes):
    state = train(walk_training(env=BANDIT, mode="async", **changes), rounds=0)
    return state, state.scheduler


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.integers(1, 3), st.integers(0, 4), st.integers(0, 5), st.integers(1, 8), st.randoms(use_true_random=True))
def test_in_any_order_the_queue_stays_bounded_nothing_stale_is_learned_and_every_step_is_counted(
    batch, spare, max_lag, actors, random
):
    limit, algorithm = (batch + spare) * ROLLOUT.nbytes, {"impala": {"batchShards": batch}}
    state, scheduler = async_scheduler(
        algorithm=algorithm, shards=5, steps=320, maxQueueBytes=limit, maxPolicyLag=max_lag
    )
    scheduler.set_actors(actors)
    versions, received = {}, 0
    for _ in range(5000):
        scheduler.drop_stale()
        for task in scheduler.next_rollouts(sorted(scheduler.idle_shards)):
            versions[task.shard] = state.policies.updates
        if versions and random.random() < 0.7:
            shard = random.choice(sorted(versions))
            scheduler.receive(scheduler.in_flight[shard], TaskResult(ROLLOUT, policy_version=versions.pop(shard)))
            received += 16
        elif update := scheduler.next_update():
            assert learn(state, update) <= max_lag
        assert scheduler.queue.nbytes <= limit
        if state.finished:
            break
    assert (state.policies.steps, received) == (320, 320 + scheduler.stale_steps)


def test_a_commander_that_waits_for_rollouts_which_cannot_come_does_not_hang_the_job():
    idle = {"name": "tests.helpers.commanders:FaultyCommander", "config": {"how": "idle"}}
    _, scheduler = async_scheduler(algorithm={"impala": {}}, shards=2, steps=32, commander=idle)
    scheduler.receive(*scheduler.next_rollouts([0]), TaskResult(ROLLOUT))
    assert scheduler.next_update() is None
    scheduler.receive(*scheduler.next_rollouts([0]), TaskResult(ROLLOUT))
    assert scheduler.next_update().rollouts == 2


def test_a_queue_too_small_for_one_update_is_refused():
    _, scheduler = async_scheduler(algorithm={"impala": {}}, maxQueueBytes=10)
    scheduler.set_actors(1)
    [task] = scheduler.next_rollouts(range(4))
    with pytest.raises(UnfixableError, match=r"above maxQueueBytes \(10\)"):
        scheduler.receive(task, TaskResult(ROLLOUT))
