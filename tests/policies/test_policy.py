"""A policy acts in NumPy as its torch networks would."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

from rollcast.envs.factory import EnvConfig
from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.models.networks import ActorCritic
from rollcast.models.obs_batch import ObsBatch
from rollcast.models.q_networks import QNetwork, SquashedGaussianActor, TwinCritics
from rollcast.policies.heads import HEADS, SquashedGaussian, unscale_actions
from rollcast.policies.policy import Policy
from rollcast.policies.policy_file import encode_policy, load_policy
from rollcast.spec.network import Network
from tests.helpers.algorithms import MASKED, perturbed, sample_actions, weights_of

NETWORK = Network(hidden=[9, 7], activation="relu")


@pytest.mark.parametrize("dueling", [False, True])
def test_numpy_acts_as_the_q_network_would_and_explores_only_allowed_actions(dueling):
    networks = perturbed(QNetwork(MASKED, NETWORK, dueling, torch.Generator()))
    weights = weights_of(MASKED, "dqn", "relu", networks)
    policy, observation = Policy(weights), np.array([0.3, -1], np.float32)
    values = networks(ObsBatch(torch.tensor(observation[None])))[0]
    worst, second, best = values.argsort().tolist()
    mask = np.arange(3) != best
    assert (policy.act(observation), policy.act(observation, mask)) == (best, second)
    assert policy.act({"observation": observation, "action_mask": mask}) == second
    assert [policy.value(observation), policy.value(observation, mask)] == pytest.approx(
        values[[best, second]], abs=1e-5
    )
    actions, _ = sample_actions(weights, MASKED.pack(observation, mask)[None].repeat(10_000, axis=0), epsilon=0.5)
    shares = np.bincount(actions, minlength=3) / 10_000
    assert shares[[best, second, worst]].tolist() == [0, pytest.approx(0.75, abs=0.02), pytest.approx(0.25, abs=0.02)]


def test_numpy_acts_as_sacs_networks_would():
    spaces, generator = spaces_of(gymnasium.make("Pendulum-v1")), torch.Generator().manual_seed(0)
    actor, critics = (perturbed(kind(spaces, NETWORK, generator)) for kind in (SquashedGaussianActor, TwinCritics))
    weights = weights_of(spaces, "sac", "relu", actor, critics)
    policy, observations = Policy(weights), np.full((20_000, 3), 0.2, np.float32)
    batch = ObsBatch(torch.tensor(observations))
    best, _ = actor(batch, torch.zeros(20_000, 1))
    assert policy.act(observations[0]) == pytest.approx(2 * best[0].numpy(), abs=1e-5)
    assert policy.value(observations[0]) == pytest.approx(critics(batch, best)[0].min().item(), abs=1e-5)

    actions, log_probs = actor(batch, torch.randn(20_000, 1, generator=generator))
    sampled, _ = sample_actions(weights, observations)
    quantiles = [np.quantile(a, [0.1, 0.5, 0.9]) for a in (unscale_actions(spaces.action, sampled), actions.numpy())]
    assert quantiles[0] == pytest.approx(quantiles[1], abs=0.03)
    mean, log_std = actor.policy(batch.rows)[0]
    kinds = torch.distributions
    expected = kinds.TransformedDistribution(kinds.Normal(mean, log_std.exp()), kinds.TanhTransform())
    inner = actions[:, 0].abs() < 0.99
    assert torch.allclose(log_probs[inner], expected.log_prob(actions[inner, 0]), atol=1e-3)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("env", ["Acrobot-v1", "BipedalWalker-v3"])
def test_numpy_acts_as_torch_would(env, activation):
    spaces, generator = spaces_of(gymnasium.make(env)), np.random.default_rng(0)
    networks = perturbed(ActorCritic(spaces, Network(hidden=[9, 7], activation=activation), 0, torch.Generator()))
    weights = weights_of(spaces, "ppo", activation, networks)
    policy = Policy(weights)
    observations = generator.normal(size=(1, spaces.observation.size)).astype(np.float32).repeat(20_000, axis=0)
    actions, log_probs = sample_actions(weights, observations, rng=generator)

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
    evaluated, entropy = networks.evaluate_actions(ObsBatch(rows), torch.tensor(actions))
    assert np.allclose(log_probs, expected.log_prob(torch.tensor(actions)).numpy(), atol=1e-4)
    assert np.allclose(log_probs, evaluated.numpy(), atol=1e-4)
    assert entropy.item() == pytest.approx(expected.entropy().item(), abs=1e-4)
    assert policy.value(observations[0]) == pytest.approx(networks.values(ObsBatch(rows))[0].item(), abs=1e-5)
    with pytest.raises(ValueError, match="expected one observation"):
        policy.act(observations[:2])


def pendulum_weights(*without):
    spaces, generator = spaces_of(gymnasium.make("Pendulum-v1")), torch.Generator().manual_seed(0)
    actor, critics = (perturbed(kind(spaces, NETWORK, generator)) for kind in (SquashedGaussianActor, TwinCritics))
    weights = weights_of(spaces, "sac", "relu", actor, critics)
    kept = {name: array for name, array in weights.arrays[0].items() if name.partition(".")[0] not in without}
    return replace(weights, arrays=[kept]), critics


def test_a_policy_with_one_critic_gives_that_critics_value():
    (weights, critics), observation = pendulum_weights("critic2"), np.array([-50, 0, 0], np.float32)
    policy = Policy(weights)
    inputs = torch.tensor([[*observation, policy.act(observation)[0] / 2]])
    assert policy.value(observation) == pytest.approx(critics.critic(inputs).item(), abs=1e-3)


@pytest.mark.parametrize("name", ["policy", "critic"])
def test_a_missing_mlp_is_named(name):
    with pytest.raises(ValueError, match=f"the policy has no MLP named {name}"):
        Policy(pendulum_weights(name)[0]).value(np.zeros(3))


def test_a_policy_file_keeps_a_new_algorithms_head(tmp_path, monkeypatch):
    class Constant(SquashedGaussian):
        def mode(self, outputs):
            return np.full((len(outputs), 1), 0.25)

    monkeypatch.setitem(HEADS, "constant", Constant)
    weights, _ = pendulum_weights()
    spec = replace(weights.spec, algorithm="new", action_head="constant")
    (tmp_path / "policy.safetensors").write_bytes(encode_policy(replace(weights, spec=spec), EnvConfig("Pendulum-v1")))
    assert load_policy(tmp_path).act(np.zeros(3)).tolist() == [0.25]
