import gymnasium
import numpy as np
import pytest
import torch

from rollcast.algorithms.adam import Adam
from rollcast.algorithms.drawing import draw
from rollcast.algorithms.networks import ActorCritic, Seen
from rollcast.algorithms.normalizers import Moments, RewardScaler
from rollcast.algorithms.policy import Policy
from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.spec.training import Network
from tests.algorithms.support import perturbed, policy_of, track
from tests.helpers.reference import mean_return, train, walk_training


@pytest.mark.parametrize("lag", [0, 1])
def test_it_learns_box_actions_from_discrete_observations(lag):
    training = walk_training(env={"factory": "tests.helpers.toy_envs:ContinuousBandit"}, policyLag=lag, steps=6400)
    # With a spread as wide as the bounds, clipping makes the best mean lie beyond the target.
    training["algorithm"]["ppo"]["initialLogStd"] = -1.5
    assert mean_return(training | {"steps": 1}) < -0.2
    assert mean_return(training) > -0.03


def test_it_learns_from_observations_offset_by_1000_once_they_are_normalized():
    training = walk_training(env={"factory": "tests.helpers.toy_envs:walk", "kwargs": {"offset": 1000}})
    assert mean_return(training) < 10
    assert mean_return(training | {"normalize": {"observations": True, "rewards": True}}) > 23


@pytest.mark.parametrize(("terminal", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_a_time_limit_bootstraps_and_a_terminal_state_does_not(terminal, value):
    algorithm = {"ppo": {"gamma": 0.9, "gaeLambda": 0, "learningRate": 0.02, "epochs": 4}}
    env = {"factory": "tests.helpers.toy_envs:ConstantReward", "kwargs": {"terminal": terminal}}
    state = train(walk_training(env=env, algorithm=algorithm, shards=1, envsPerShard=1, rolloutSteps=10, steps=1500))
    assert Policy(state.policy).value([1]) == pytest.approx(value, rel=0.03)


@pytest.mark.parametrize(("steps", "minibatch"), [(1, 1), (1, 64), (3, 2)])
def test_a_minibatch_of_one_gives_no_nan(steps, minibatch):
    sizes = {"shards": 1, "envsPerShard": 1, "rolloutSteps": steps, "steps": 6, "network": {"hidden": []}}
    everything = {"observations": True, "rewards": True}
    state = train(walk_training(**sizes, normalize=everything, algorithm={"ppo": {"minibatchSize": minibatch}}))
    assert all(np.isfinite(array).all() for array in state.policy.parts[0].values())


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("env", ["Acrobot-v1", "BipedalWalker-v3"])
def test_numpy_acts_as_torch_would(env, activation):
    spaces, generator = spaces_of(gymnasium.make(env)), np.random.default_rng(0)
    networks = perturbed(ActorCritic(spaces, Network(hidden=[9, 7], activation=activation), 0, torch.Generator()))
    policy = policy_of(spaces, "ppo", activation, networks)
    observations = generator.normal(size=(1, spaces.observation.size)).astype(np.float32).repeat(20_000, axis=0)
    actions, log_probs = draw("ppo", spaces.action, policy.outputs(observations), 0, generator)

    rows = torch.tensor(observations)
    outputs, distributions = networks.policy(rows)[0], torch.distributions
    if spaces.action.discrete:
        expected = distributions.Categorical(logits=outputs)
        assert np.bincount(actions) / len(actions) == pytest.approx(expected.probs.numpy(), abs=0.015)
        assert policy.act(observations[0]) == outputs.argmax()
    else:
        expected = distributions.Independent(distributions.Normal(outputs, networks.log_std.exp()), 1)
        assert actions.std(axis=0) == pytest.approx(expected.stddev.numpy(), rel=0.03)
        assert policy.act(observations[0]) == pytest.approx(outputs.clamp(-1, 1).numpy(), abs=1e-5)
    judged, entropy = networks.judge(Seen(rows), torch.tensor(actions))
    assert np.allclose(log_probs, expected.log_prob(torch.tensor(actions)).numpy(), atol=1e-4)
    assert np.allclose(log_probs, judged.numpy(), atol=1e-4)
    assert entropy.item() == pytest.approx(expected.entropy().item(), abs=1e-4)
    assert policy.value(observations[0]) == pytest.approx(networks.values(Seen(rows))[0].item(), abs=1e-5)
    with pytest.raises(ValueError, match="expected one observation"):
        policy.act(observations[:2])


def test_adam_steps_as_torchs_class_does():
    ours, theirs, rows = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2), torch.randn(5, 3)
    theirs.load_state_dict(ours.state_dict())
    adam, reference = Adam(ours), torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-5)
    for _ in range(5):
        adam.descend(ours(rows).square().sum(), 0.1, max_norm=0.5)
        reference.zero_grad()
        theirs(rows).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    assert torch.allclose(ours.weight, theirs.weight, atol=1e-5)


def test_the_moments_of_a_weight_that_gets_no_more_gradient_never_become_subnormal():
    layer = torch.nn.Linear(1, 1, bias=False)
    adam = Adam(layer)
    adam.descend(layer.weight.sum() * 1e-17, 0.1)
    for _ in range(1000):
        adam.descend(layer.weight.sum() * 0, 0.1)
    assert [float(adam.tensors()[f"{part}.weight"]) for part in ("mean", "square", "steps")] == [0, 0, 1001]


def test_moments_equal_those_of_all_rows_at_once():
    rows, moments = np.random.default_rng(0).normal(1e6, 0.01, (1000, 2)), Moments(2)
    for part in np.split(rows, [1, 10, 500]):
        moments.update(part)
    assert moments.state["mean"] == pytest.approx(rows.mean(axis=0), abs=1e-7)
    assert moments.state["variance"] == pytest.approx(rows.var(axis=0), rel=1e-6)


def test_the_discounted_return_stops_at_an_episodes_end_and_at_a_gap():
    scaler = RewardScaler(4)
    scaler.follow(track(rewards=[[1, 1, 1, 1]], ended=[[0, 1, 0, 0]]), gamma=0.5)
    scaler.follow(track(rewards=[[1, 1, 1, 0]], restarted=[0, 0, 1, 0], lengths=[1, 1, 1, 0]), gamma=0.5)
    assert scaler.state["running"].tolist() == [1.5, 1, 1, 1]
    assert scaler.scale(np.ones(1)) == pytest.approx(1 / np.std([1, 1, 1, 1, 1.5, 1, 1]), rel=1e-5)
