"""Critics that see more than their policies, and LSTMs with many agents and with IMPALA."""

import numpy as np
import onnxruntime
import pytest
from pettingzoo import ParallelEnv

import rollcast
from rollcast.errors import UnfixableError
from rollcast.models.onnx_export import export_onnx
from rollcast.policies.checkpoint_policy import policy_in
from rollcast.spec.loader import job_from
from rollcast.spec.problems import JobError
from rollcast.training.pool.inference import InferenceServer
from rollcast.training.protocol import InferenceRequest
from tests.helpers.algorithms import collect
from tests.helpers.games import CUES, WINDFALL, Cues
from tests.helpers.reference import SAC, TICTACTOE, resumed, returns_of, save_policy, state_bytes, train, walk_training

HIDDEN = {"hidden": [16], "criticOnly": ["luck"]}
PPO = {"ppo": {"epochs": 2, "learningRate": 0.02, "gamma": 0.9}}
USER_NETWORK = {"custom": {"name": "tests.algorithms.test_critics:only_seen"}}


class WithoutState(Cues):
    state, metadata = ParallelEnv.state, {}


def only_seen(observation_space):
    from torch import nn

    class OnlySeen(nn.Module):
        def forward(self, observation):
            [seen] = observation.values()
            return seen

    assert list(observation_space) == ["seen"]
    return OnlySeen()


@pytest.mark.parametrize(
    ("algorithm", "network"), [(PPO, {}), (PPO, USER_NETWORK), (SAC, {}), ({"td3": SAC["sac"]}, USER_NETWORK)]
)
def test_the_critic_learns_from_a_key_that_the_policy_and_its_export_lack(tmp_path, algorithm, network):
    env = WINDFALL | {"kwargs": {"continuous": algorithm is not PPO}}
    changes = {"network": HIDDEN | network, "normalize": {"observations": True}, "steps": 1920}
    state = train(walk_training(env=env, algorithm=algorithm, **changes))
    policy, seen = rollcast.load_policy(save_policy(state, tmp_path)), np.float32([0.1, 0.2])
    assert [policy.value({"luck": [luck], "seen": seen}) for luck in (-0.5, 0.5)] == pytest.approx(
        [-0.5, 0.5], abs=0.15
    )
    assert policy.act({"seen": seen}) == policy.act({"seen": seen, "luck": [np.nan]})
    with pytest.raises(ValueError, match="luck"):
        policy.value({"seen": seen})
    session = onnxruntime.InferenceSession(export_onnx(state.policies.latest))
    assert [one.name for one in session.get_inputs()] == ["observation.seen"]
    assert policy_in(state.to_checkpoint())[0].digest() == state.policies.latest.digest()


def test_a_centralized_critic_gets_the_state_and_the_policy_acts_without_it(tmp_path):
    document = walk_training(env=CUES, algorithm=PPO, agents={"critic": "state"}, normalize={"observations": True})
    state = train(document, rounds=3)
    [trajectory], [group] = collect(state, steps=3).trajectories, state.policies.spec.env_spec.groups
    first = trajectory.observations[0]  # Its columns are a and b of one environment, and then of the other.
    assert group.spaces.flatten_critic(first)[::2].ravel().tolist() == group.spaces.flatten(first)[:, 0].tolist()
    team, env = rollcast.load_policy(save_policy(state, tmp_path)), Cues()
    observations, _ = env.reset(seed=0)
    assert team.act(observations).keys() == {"a", "b"}
    assert team["a"].value(observations["a"], state=env.state()) != team["a"].value(
        observations["a"], state=-env.state()
    )
    with pytest.raises(ValueError, match=r"needs state=env.state\(\)"):
        team["a"].value(observations["a"])
    assert [one.name for one in onnxruntime.InferenceSession(export_onnx(state.policies.latest)).get_inputs()] == [
        "observation",
        "action_mask",
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"env": WINDFALL, "network": {"criticOnly": ["lcuk"]}}, "'lcuk' is not in the observation: its keys are luck"),
        ({"env": WINDFALL, "network": {"criticOnly": ["luck", "seen"]}}, "the policy would see nothing"),
        ({"network": HIDDEN}, "it is not a Dict"),
        ({"agents": {"critic": "state"}}, "is not a PettingZoo one"),
        ({"env": TICTACTOE, "agents": {"critic": "state"}}, "has no state_space"),
        ({"env": {"factory": f"{__name__}:WithoutState"}, "agents": {"critic": "state"}}, "has no method state"),
    ],
)
def test_inputs_that_the_environment_lacks_are_refused(changes, cause):
    with pytest.raises(UnfixableError, match=cause):
        train(walk_training(**changes))


def test_dqn_has_no_critic_that_could_see_more():
    with pytest.raises(JobError, match="acts with its Q network"):
        job_from({"training": walk_training(algorithm={"dqn": {}}, network=HIDDEN)})


@pytest.mark.parametrize("algorithm", [PPO, {"impala": {"learningRate": 0.02, "gamma": 0.9, "batchShards": 2}}])
def test_agents_that_share_an_lstm_each_remember_their_own_cue(algorithm):
    document = walk_training(
        env=CUES, algorithm=algorithm, network={"lstm": 8, "hidden": []}, envsPerShard=4, steps=6400
    )
    assert returns_of(document) == {"a": 1, "b": 1}  # Without memory, it is 0.5.


@pytest.mark.parametrize(
    "changes", [{"env": TICTACTOE, "rolloutSteps": 3}, {"env": CUES, "agents": {"critic": "state"}}]
)
def test_an_lstm_learns_from_the_states_that_it_acted_with_and_resumes(tmp_path, changes):
    ppo = {"epochs": 1, "minibatchSize": 10**6, "learningRate": 0.03}
    document = walk_training(algorithm={"ppo": ppo}, network={"lstm": 8, "hidden": []}, steps=480, **changes)
    assert state_bytes(resumed(document, 3, tmp_path)) == state_bytes(state := train(document))
    # The third rollout starts in the middle of episodes, with moves that still wait for their rewards.
    assert state.policies.update([collect(state, steps=2, rounds=3)])["approximateKl"] < 1e-7


def test_merged_remote_inference_keeps_each_requests_recurrent_state():
    weights = train(walk_training(network={"lstm": 2}), rounds=1).policies.latest
    rng = np.random.default_rng(0)
    requests = [InferenceRequest(n, 0, rng.normal(size=(n, 2)), rng.random((n, 4), np.float32)) for n in (1, 3)]
    merged, apart = (InferenceServer(merge=merge).forward(weights, requests) for merge in (True, False))
    for ours, theirs in zip(merged, apart, strict=True):
        assert np.hstack(ours) == pytest.approx(np.hstack(theirs), abs=1e-6)
