"""DQN, SAC and IMPALA, and every algorithm with several agents."""

import gymnasium
import numpy as np
import pytest
import torch

from rollcast.algorithms.dqn import DQN as Learner
from rollcast.algorithms.drawing import draw, unscaled
from rollcast.algorithms.exploration import epsilon_at
from rollcast.algorithms.networks import QNetwork, Seen, SquashedGaussian, TwinCritics
from rollcast.algorithms.off_policy import Minibatch
from rollcast.algorithms.policy import Policy
from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.envs.spaces import Space, Spaces
from rollcast.envs.spec import single_agent_spec
from rollcast.errors import UnfixableError
from rollcast.spec.training import Network, Training
from tests.algorithms.support import perturbed, policy_of
from tests.helpers.reference import DQN, HARBOUR, IMPALA, RAINBOW, SAC, mean_return, returns_of, train, walk_training

NETWORK = Network(hidden=[9, 7], activation="relu")
MASKED = Spaces(Space("Box", (2,), "float32"), Space("Discrete", (), "int64", choices=3), masked=True)


@pytest.mark.parametrize("algorithm", [DQN, RAINBOW, IMPALA], ids=["dqn", "rainbow", "impala"])
def test_it_learns_to_walk(algorithm):
    training = walk_training(algorithm=algorithm, policyLag=1, seed=2)
    assert mean_return(training, rounds=0) < 10
    assert mean_return(training) > 23


def test_sac_learns_to_aim():
    training = walk_training(algorithm=SAC, env={"factory": "tests.helpers.toy_envs:ContinuousBandit"})
    assert mean_return(training, rounds=0) < -0.2
    assert mean_return(training) > -0.03


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("algorithm", [None, IMPALA], ids=["ppo", "impala"])
def test_agents_with_different_spaces_each_learn_their_part(algorithm, share):
    training = walk_training(env=HARBOUR, agents={"share": share}, **({"algorithm": algorithm} if algorithm else {}))
    before, after = returns_of(training, rounds=0), returns_of(training)
    assert max(before["boat_0"], before["boat_1"]) < -5
    assert min(after["boat_0"], after["boat_1"]) > -2
    assert after["keeper"] > -0.3


@pytest.mark.parametrize(("terminal", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_dqn_bootstraps_at_a_time_limit_and_not_in_a_terminal_state(terminal, value):
    settings = {"gamma": 0.9, "nStep": 1, "learningStarts": 0, "targetUpdateSteps": 1, "batchSize": 512}
    algorithm = {"dqn": settings | {"learningRate": {"start": 0.05, "end": 0}, "updatesPerStep": 0.5}}
    env = {"factory": "tests.helpers.toy_envs:ConstantReward", "kwargs": {"terminal": terminal}}
    # Small rewards, for which the Huber loss is a plain square.
    sizes = {"shards": 1, "envsPerShard": 1, "rolloutSteps": 10, "steps": 1000, "rewardClip": {"max": 0.1}}
    state = train(walk_training(env=env, algorithm=algorithm, **sizes))
    assert Policy(state.policy).value([1]) == pytest.approx(value / 10, rel=0.1)
    assert state.mean_return == 5  # The environment's own.


@pytest.mark.parametrize(("double", "target"), [(False, 1 + 0.5 * 20), (True, 1 + 0.5 * 10)])
def test_the_target_takes_the_best_allowed_action_of_the_right_network(double, target):
    training = walk_training(algorithm={"dqn": {"double": double}}, network={"hidden": []})
    learner = Learner(Training.model_validate(training), single_agent_spec(MASKED).groups[0], 0)
    learner.networks.policy[0].bias.data = torch.tensor([2.0, 1, 3])
    learner.target.policy[0].bias.data = torch.tensor([10.0, 20, 30])
    following = Seen(torch.zeros(1, 2), torch.tensor([[False, False, True]]))
    batch = Minibatch(None, None, None, torch.ones(1), following, torch.tensor([0.5]))
    assert learner.targets(batch).item() == target


def test_gradient_steps_keep_exact_pace_with_environment_steps():
    algorithm = {"dqn": {"updatesPerStep": 0.07, "learningStarts": 240}}
    arrays = train(walk_training(algorithm=algorithm, steps=640)).checkpoint().arrays
    assert arrays["algorithm/adam.steps.policy.0.weight"] == 28


def test_epsilon_follows_the_steps_or_for_ape_x_the_shard():
    def job(shards, **exploration):
        algorithm = {"dqn": {"exploration": exploration}}
        return Training.model_validate(walk_training(shards=shards, steps=6400, algorithm=algorithm))

    falling = job(4, start=1, end=0.2, fraction=0.5)
    assert [epsilon_at(falling, 0, steps) for steps in (0, 1600, 3200, 6000)] == pytest.approx([1, 0.6, 0.2, 0.2])
    assert epsilon_at(job(4, fraction=0), 0, 0) == 0.05
    assert [epsilon_at(job(8, perShard=True), i, 999) for i in range(8)] == pytest.approx(0.4 ** np.arange(1, 9))
    assert epsilon_at(job(1, perShard=True), 0, 0) == 0.4


@pytest.mark.parametrize("dueling", [False, True])
def test_numpy_acts_as_the_q_network_would_and_explores_only_allowed_actions(dueling):
    networks = perturbed(QNetwork(MASKED, NETWORK, dueling, torch.Generator()))
    policy, observation = policy_of(MASKED, "dqn", "relu", networks), np.array([0.3, -1], np.float32)
    values = networks(Seen(torch.tensor(observation[None])))[0]
    worst, second, best = values.argsort().tolist()
    mask = np.arange(3) != best
    assert (policy.act(observation), policy.act(observation, mask)) == (best, second)
    assert policy.act({"observation": observation, "action_mask": mask}) == second
    assert [policy.value(observation), policy.value(observation, mask)] == pytest.approx(
        values[[best, second]], abs=1e-5
    )
    outputs = policy.outputs(MASKED.pack(observation, mask)[None].repeat(10_000, axis=0))
    shares = np.bincount(draw("dqn", MASKED.action, outputs, 0.5, np.random.default_rng(0))[0], minlength=3) / 10_000
    assert shares[[best, second, worst]].tolist() == [0, pytest.approx(0.75, abs=0.02), pytest.approx(0.25, abs=0.02)]


def test_numpy_acts_as_sacs_networks_would():
    spaces, generator = spaces_of(gymnasium.make("Pendulum-v1")), torch.Generator().manual_seed(0)
    actor, critics = (perturbed(kind(spaces, NETWORK, generator)) for kind in (SquashedGaussian, TwinCritics))
    policy, observations = policy_of(spaces, "sac", "relu", actor, critics), np.full((20_000, 3), 0.2, np.float32)
    seen = Seen(torch.tensor(observations))
    best, _ = actor(seen, torch.zeros(20_000, 1))
    assert policy.act(observations[0]) == pytest.approx(2 * best[0].numpy(), abs=1e-5)
    assert policy.value(observations[0]) == pytest.approx(critics(seen, best)[0].min().item(), abs=1e-5)

    actions, log_probs = actor(seen, torch.randn(20_000, 1, generator=generator))
    drawn, _ = draw("sac", spaces.action, policy.outputs(observations), 0, np.random.default_rng(0))
    quantiles = [np.quantile(a, [0.1, 0.5, 0.9]) for a in (unscaled(spaces.action, drawn), actions.numpy())]
    assert quantiles[0] == pytest.approx(quantiles[1], abs=0.03)
    mean, log_std = actor.policy(seen.rows)[0]
    kinds = torch.distributions
    expected = kinds.TransformedDistribution(kinds.Normal(mean, log_std.exp()), kinds.TanhTransform())
    inner = actions[:, 0].abs() < 0.99
    assert torch.allclose(log_probs[inner], expected.log_prob(actions[inner, 0]), atol=1e-3)


@pytest.mark.parametrize(
    ("algorithm", "env", "cause"),
    [
        (DQN, {"id": "Pendulum-v1"}, r"dqn needs Discrete actions; agent has Box\(\(1,\)"),
        (DQN, HARBOUR, "dqn needs Discrete actions; boat_0 has Box"),
        (SAC, {"id": "CartPole-v1"}, r"sac needs Box actions with finite bounds; agent has Discrete\(2\)"),
    ],
)
def test_an_algorithm_refuses_actions_that_it_cannot_learn(algorithm, env, cause):
    with pytest.raises(UnfixableError, match=cause):
        train(walk_training(algorithm=algorithm, env=env))


@pytest.mark.parametrize("algorithm", [RAINBOW, IMPALA], ids=["dqn", "impala"])
def test_a_loss_that_is_not_finite_is_refused(algorithm, monkeypatch, tmp_path):
    monkeypatch.setenv("TOY_FAULT", "step:3e38:64")
    monkeypatch.setenv("TOY_DIR", str(tmp_path))
    with pytest.raises(UnfixableError, match="the loss is NaN or infinite"):
        train(walk_training(algorithm=algorithm))
