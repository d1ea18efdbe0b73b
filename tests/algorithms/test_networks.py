"""Nested spaces, images, memory and users' own networks: they learn, resume exactly, and act as they were trained."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from rollcast.algorithms.policy import Policy
from rollcast.algorithms.seat import ALONE
from rollcast.algorithms.threads import whole_threads
from rollcast.envs.factory import EnvConfig
from rollcast.envs.shards import ShardConfig
from rollcast.errors import UnfixableError
from rollcast.training.orders import Collect
from rollcast.training.workbench import Timesheet, Workbench
from tests.helpers.reference import DQN, IMPALA, SAC, mean_return, resumed, train, walk_training

PPO = {"ppo": {"epochs": 4, "minibatchSize": 32, "learningRate": 0.01}}
CURIOUS = {"ppo": PPO["ppo"] | {"entropyCoefficient": 0.2}}  # Or it settles for three of the four cases.
AWKWARD = {"custom": {"name": "tests.helpers.custom_models:IrregularEncoder"}, "hidden": [16]}
SMALL = {"convolutions": [{"channels": 4}], "imageFeatures": 16, "hidden": [16]}
MEMORY = yaml.safe_load((Path(__file__).parents[2] / "examples/memory/job.yaml").read_text().replace("3e-3", "0.003"))


def world(name, **kwargs):
    return {"factory": f"tests.helpers.space_envs:{name}", "kwargs": kwargs}


def clocks(mode):
    return world("vector_env", mode=mode) | {"batched": True}


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"env": world("DictObservationBandit"), "algorithm": CURIOUS, "steps": 1920}, id="dict-ppo"),
        pytest.param({"env": world("DictObservationBandit"), "algorithm": DQN}, id="dict-dqn"),
        pytest.param(
            {"env": world("DictObservationBandit"), "algorithm": PPO, "network": AWKWARD, "steps": 1920},
            id="own-network",
        ),
        pytest.param({"env": world("CompositeActionBandit"), "algorithm": PPO, "steps": 1920}, id="composite-ppo"),
        pytest.param({"env": world("CompositeActionBandit"), "algorithm": IMPALA}, id="composite-impala"),
        pytest.param({"env": world("ImageBandit"), "steps": 1280}, id="image-ppo"),
        pytest.param({"env": world("ImageBandit"), "algorithm": DQN, "network": SMALL, "steps": 1280}, id="image-dqn"),
        pytest.param(
            {"env": world("ImageBandit", continuous=True), "algorithm": SAC, "network": SMALL}, id="image-sac"
        ),
    ],
)
def test_it_learns(changes):
    # At random, each gives 0.5 or less. SAC's entropy bonus keeps its actions off the bounds.
    assert mean_return(walk_training(**changes)) >= (0.8 if changes.get("algorithm") == SAC else 0.95)


def test_only_a_recurrent_policy_learns_a_task_that_needs_memory():
    training = MEMORY["spec"]["training"] | {"env": {"factory": "examples.memory.cue:Cue"}}
    assert mean_return(training) == 1
    assert abs(train(training | {"network": {"hidden": [32]}}).mean_return) < 0.3


CASES = {
    "everything": {"env": world("RandomObservations", observations="everything", actions="everything")},
    "cameras": {
        "env": world("RandomObservations", observations="cameras", actions="bits"),
        "network": SMALL | {"lstm": 4},
    },
    "grey": {"env": world("RandomObservations", observations="grey", actions="box"), "network": {"imageFeatures": 8}},
    "memory": {"env": {"factory": "tests.helpers.toy_envs:walk"}, "network": {"lstm": 8}, "policyLag": 1},
    "batched-memory": {"env": clocks("NextStep"), "network": {"lstm": 8}},
    "own": {"env": world("RandomObservations", observations="cameras", actions="dials"), "network": AWKWARD},
    "own-dqn": {"env": world("RandomObservations", observations="everything"), "network": AWKWARD, "algorithm": DQN},
    "own-sac": {
        "env": world("RandomObservations", observations="cameras", actions="box"),
        "network": AWKWARD,
        "algorithm": SAC,
    },
}


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_ends_with_the_same_weights(case, tmp_path):
    document = walk_training(steps=320, normalize={"observations": True}, **CASES[case])
    straight, again = train(document).policy.parts[0], resumed(document, 3, tmp_path).policy.parts[0]
    assert {name: a.tobytes() for name, a in straight.items()} == {name: a.tobytes() for name, a in again.items()}


@pytest.mark.parametrize("case", ["everything", "cameras", "grey", "memory", "batched-memory", "own"])
def test_the_learner_gives_an_actors_actions_the_probabilities_that_the_actor_did(case):
    document = walk_training(steps=192, algorithm=PPO, **CASES[case])
    state = train(document)
    bench = Workbench(
        ShardConfig(EnvConfig(**state.training.env.model_dump()), 1, 2, 7), Timesheet(), lambda: None, None
    )
    # The second round starts in the middle of episodes.
    *_, (rollout, _) = (bench.carry_out(Collect(0, n, 0, "", None if n else [], state.policy)) for n in range(2))
    algorithm = state._algorithms[0]
    track, seen, *_ = algorithm._appraise(rollout.trajectories)
    with torch.no_grad():
        log_probs, _ = algorithm.networks.judge(seen, ALONE.tensor(track.actions[track.valid]))
    assert np.ptp(track.log_probs[track.valid]) > 1e-3
    assert log_probs.numpy() == pytest.approx(track.log_probs[track.valid], abs=1e-4)


def test_a_recurrent_critic_values_a_final_observation_with_the_memory_of_its_episode():
    state = train(walk_training(steps=192, env=world("StepCounter"), network={"lstm": 8}))
    bench = Workbench(
        ShardConfig(EnvConfig(factory="tests.helpers.space_envs:StepCounter"), 1, 2, 12),
        Timesheet(),
        lambda: None,
        None,
    )
    rollout, _ = bench.carry_out(Collect(0, 0, 0, "", [], state.policy))
    policy, expected = Policy(state.policy), []
    for [end] in rollout.trajectories[0].final_observations:
        policy.reset()
        for time in range(int(end)):
            policy.act([time])
        expected.append(policy.value([end]))
    assert expected and state._algorithms[0]._appraise(rollout.trajectories).final_values == pytest.approx(
        expected, abs=1e-5
    )


def test_minibatches_hold_whole_threads_and_every_row_once():
    thread = np.array([0, 3, 0, 3, 1, 3, 1, 3, 1, 7])
    batches = whole_threads(thread, 3, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(10))
    assert all(len(rows) >= 3 for rows in batches[:-1]) and len(batches) > 1
    assert sum(len(set(thread[rows])) for rows in batches) == 4


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_the_value_of_a_steady_reward_under_a_time_limit_is_its_discounted_sum(mode):
    env, algorithm = (
        world("constant_reward_vector_env", mode=mode) | {"batched": True},
        {"ppo": PPO["ppo"] | {"gamma": 0.8, "epochs": 2}},
    )
    policy = Policy(train(walk_training(env=env, algorithm=algorithm, steps=2560)).policy)
    assert policy.value([1]) == pytest.approx(1 / (1 - 0.8), rel=0.02)


TINY = [
    {"ppo": {"minibatchSize": 1, "epochs": 1}},
    {"ppo": {"minibatchSize": 2, "epochs": 1}},
    {"ppo": {"minibatchSize": 10**6, "epochs": 1}},
    {"impala": {"batchShards": 5}},
    {"dqn": {"batchSize": 1, "bufferSize": 1, "learningStarts": 0, "updatesPerStep": 1, "prioritized": True}},
    {"custom": {"name": "tests.helpers.custom_models:StatefulAlgorithm"}},
]


@pytest.mark.parametrize("algorithm", TINY, ids=str)
def test_no_batch_shape_gives_nan(algorithm):
    """With one environment that resets on the next step, some rounds have no transition at all."""
    networks = [{"hidden": []}, AWKWARD, *([{"lstm": 1}] if "ppo" in algorithm else [])]
    for (shards, steps), network in itertools.product([(1, 1), (1, 3), (3, 1)], networks):
        shape = {"shards": shards, "envsPerShard": 1, "rolloutSteps": steps, "steps": 6 * shards * steps}
        normalize = {"observations": True, "rewards": True}
        document = walk_training(
            env=clocks("NextStep"), algorithm=algorithm, network=network, normalize=normalize, **shape
        )
        state = train(document)
        assert state.counters.updates == 6
        assert all(np.isfinite(array).all() for array in state.checkpoint().arrays.values())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"network": {"custom": {"name": "tests.helpers.custom_models:Nope"}}},
            "cannot import the network .* has no Nope",
        ),
        ({"network": {"custom": {"name": "builtins:str"}}}, "should be a torch.nn.Module; it is str"),
        (
            {"network": {"custom": {"name": "tests.helpers.custom_models:ScalarEncoder"}}},
            r"a row of features .* the shape \(\)",
        ),
        ({"network": {"custom": AWKWARD["custom"] | {"kwargs": {"depth": 1}}}}, "(?s)could not be made.*'depth'"),
        (
            {"env": world("ImageBandit"), "network": {"convolutions": [{"channels": 1, "kernel": 9}]}},
            "is only 8x8 there",
        ),
        ({"network": {"lstm": 16384}}, "network.lstm would have 1,073,741,824 weights, above the limit"),
        (
            {"env": {"factory": "tests.helpers.pettingzoo_envs:ScriptedParallelEnv"}, "network": {"lstm": 4}},
            "lstm is for Gymnasium environments",
        ),
        (
            {"env": world("CompositeActionBandit"), "algorithm": DQN},
            r"dqn needs Discrete actions; agent has Dict\(dials: MultiD",
        ),
        ({"env": world("RandomObservations", actions="bits"), "algorithm": SAC}, r"sac needs Box .* has MultiBinary"),
    ],
)
def test_a_network_that_cannot_work_is_refused_with_the_cause(changes, cause):
    with pytest.raises(UnfixableError, match=cause):
        train(walk_training(steps=64, **changes))
