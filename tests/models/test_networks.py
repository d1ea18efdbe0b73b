"""Nested spaces, images, LSTMs and users' own networks: they learn, resume exactly, and act as they were trained."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from rollcast.errors import UnfixableError
from rollcast.policies.policy import Policy
from tests.helpers.algorithms import collect
from tests.helpers.reference import DQN, IMPALA, SAC, mean_return, resumed, train, walk_training

PPO = {"ppo": {"epochs": 4, "minibatchSize": 32, "learningRate": 0.01}}
EXPLORING_PPO = {"ppo": PPO["ppo"] | {"entropyCoefficient": 0.2}}  # Or it settles for three of the four cases.
USER_NETWORK = {"custom": {"name": "tests.helpers.custom_models:IrregularEncoder"}, "hidden": [16]}
SMALL = {"convolutions": [{"channels": 4}], "imageFeatures": 16, "hidden": [16]}
RECURRENT_EXAMPLE = yaml.safe_load(
    (Path(__file__).parents[2] / "examples/memory/job.yaml").read_text().replace("3e-3", "0.003")
)


def space_env(name, **kwargs):
    return {"factory": f"tests.helpers.space_envs:{name}", "kwargs": kwargs}


def batched_clock_env(mode):
    return space_env("vector_env", mode=mode) | {"batched": True}


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param(
            {"env": space_env("DictObservationBandit"), "algorithm": EXPLORING_PPO, "steps": 1920}, id="dict-ppo"
        ),
        pytest.param({"env": space_env("DictObservationBandit"), "algorithm": DQN}, id="dict-dqn"),
        pytest.param(
            {"env": space_env("DictObservationBandit"), "algorithm": PPO, "network": USER_NETWORK, "steps": 1920},
            id="own-network",
        ),
        pytest.param({"env": space_env("CompositeActionBandit"), "algorithm": PPO, "steps": 1920}, id="composite-ppo"),
        pytest.param({"env": space_env("CompositeActionBandit"), "algorithm": IMPALA}, id="composite-impala"),
        pytest.param({"env": space_env("ImageBandit"), "steps": 1280}, id="image-ppo"),
        pytest.param(
            {"env": space_env("ImageBandit"), "algorithm": DQN, "network": SMALL, "steps": 1280}, id="image-dqn"
        ),
        pytest.param(
            {"env": space_env("ImageBandit", continuous=True), "algorithm": SAC, "network": SMALL}, id="image-sac"
        ),
    ],
)
def test_it_learns(changes):
    # At random, each gives 0.5 or less. SAC's entropy bonus keeps its actions off the bounds.
    assert mean_return(walk_training(**changes)) >= (0.8 if changes.get("algorithm") == SAC else 0.95)


def test_only_a_recurrent_policy_learns_a_task_that_needs_memory():
    training = RECURRENT_EXAMPLE["spec"]["training"] | {"env": {"factory": "examples.memory.cue:Cue"}}
    assert mean_return(training) == 1
    assert abs(train(training | {"network": {"hidden": [32]}}).episodes.mean_return) < 0.3


CASES = {
    "everything": {"env": space_env("RandomObservations", observations="everything", actions="everything")},
    "cameras": {
        "env": space_env("RandomObservations", observations="cameras", actions="bits"),
        "network": SMALL | {"lstm": 4},
    },
    "grey": {
        "env": space_env("RandomObservations", observations="grey", actions="box"),
        "network": {"imageFeatures": 8},
    },
    "lstm": {"env": {"factory": "tests.helpers.toy_envs:walk"}, "network": {"lstm": 8}, "policyLag": 1},
    "batched-lstm": {"env": batched_clock_env("NextStep"), "network": {"lstm": 8}},
    "own": {"env": space_env("RandomObservations", observations="cameras", actions="dials"), "network": USER_NETWORK},
    "own-dqn": {
        "env": space_env("RandomObservations", observations="everything"),
        "network": USER_NETWORK,
        "algorithm": DQN,
    },
    "own-sac": {
        "env": space_env("RandomObservations", observations="cameras", actions="box"),
        "network": USER_NETWORK,
        "algorithm": SAC,
    },
}


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_ends_with_the_same_weights(case, tmp_path):
    document = walk_training(steps=320, normalize={"observations": True}, **CASES[case])
    straight, again = (
        train(document).policies.latest.arrays[0],
        resumed(document, 3, tmp_path).policies.latest.arrays[0],
    )
    assert {name: a.tobytes() for name, a in straight.items()} == {name: a.tobytes() for name, a in again.items()}


@pytest.mark.parametrize("case", ["everything", "cameras", "grey", "lstm", "batched-lstm", "own"])
def test_the_learner_gives_an_actors_actions_the_probabilities_that_the_actor_did(case):
    document = walk_training(steps=192, algorithm=PPO, **CASES[case])
    state = train(document)
    # The second round starts in the middle of episodes.
    rollout = collect(state, steps=7, rounds=2)
    algorithm = state.policies.algorithms[0]
    trajectory, batch, *_ = algorithm.make_batch(rollout.trajectories)
    actions = algorithm.tensor(trajectory.actions[trajectory.valid])
    evaluate = algorithm.evaluate if algorithm.on_core else algorithm.networks.evaluate_actions
    with torch.no_grad():
        log_probs = np.asarray(evaluate(batch, actions)[0])
    assert np.ptp(trajectory.log_probs[trajectory.valid]) > 1e-3
    assert log_probs == pytest.approx(trajectory.log_probs[trajectory.valid], abs=1e-4)


def test_a_recurrent_critic_values_a_final_observation_with_the_recurrent_state_of_its_episode():
    state = train(walk_training(steps=192, env=space_env("StepCounter"), network={"lstm": 8}))
    rollout = collect(state, steps=12)
    policy, expected = Policy(state.policies.latest), []
    for [end] in rollout.trajectories[0].final_observations:
        policy.reset()
        for time in range(int(end)):
            policy.act([time])
        expected.append(policy.value([end]))
    assert expected and state.policies.algorithms[0].make_batch(rollout.trajectories).final_values == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_the_value_of_a_steady_reward_under_a_time_limit_is_its_discounted_sum(mode):
    env, algorithm = (
        space_env("constant_reward_vector_env", mode=mode) | {"batched": True},
        {"ppo": PPO["ppo"] | {"gamma": 0.8, "epochs": 2}},
    )
    policy = Policy(train(walk_training(env=env, algorithm=algorithm, steps=2560)).policies.latest)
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
    networks = [{"hidden": []}, USER_NETWORK, *([{"lstm": 1}] if "ppo" in algorithm else [])]
    for (shards, steps), network in itertools.product([(1, 1), (1, 3), (3, 1)], networks):
        shape = {"shards": shards, "envsPerShard": 1, "rolloutSteps": steps, "steps": 6 * shards * steps}
        normalize = {"observations": True, "rewards": True}
        document = walk_training(
            env=batched_clock_env("NextStep"), algorithm=algorithm, network=network, normalize=normalize, **shape
        )
        state = train(document)
        assert state.policies.updates == 6
        assert all(np.isfinite(array).all() for array in state.to_checkpoint().arrays.values())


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
        ({"network": {"custom": USER_NETWORK["custom"] | {"kwargs": {"depth": 1}}}}, "(?s)could not be made.*'depth'"),
        (
            {"env": space_env("ImageBandit"), "network": {"convolutions": [{"channels": 1, "kernel": 9}]}},
            "is only 8x8 there",
        ),
        ({"network": {"lstm": 16384}}, "network.lstm would have 1,073,741,824 weights, above the limit"),
        (
            {"env": space_env("CompositeActionBandit"), "algorithm": DQN},
            r"dqn needs Discrete actions; agent has Dict\(dials: MultiD",
        ),
        (
            {"env": space_env("RandomObservations", actions="bits"), "algorithm": SAC},
            r"sac needs Box .* has MultiBinary",
        ),
    ],
)
def test_a_network_that_cannot_work_is_refused_with_the_cause(changes, cause):
    with pytest.raises(UnfixableError, match=cause):
        train(walk_training(steps=64, **changes))
