"""A user's subclass of a built-in algorithm, and the heads, replay and indices of a `CustomAlgorithm`."""

from typing import ClassVar

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import rollcast
from rollcast.algorithms import DQN, PPO, SAC, TD3, policy_set
from rollcast.envs.gymnasium_spaces import spaces_of, to_gymnasium
from rollcast.errors import UnfixableError
from rollcast.models.onnx_export import export_onnx
from rollcast.models.target_network import TargetNetwork
from rollcast.spec.changes import changes_since
from rollcast.spec.training import Training
from tests.helpers import reference
from tests.helpers.games import HIGHER
from tests.helpers.reference import TICTACTOE, mean_return, resumed, state_bytes, train, walk_training
from tests.training.parallel.test_gradients import on_each_learner

HERE = "tests.algorithms.test_subclass"
BANDIT = {"factory": "tests.helpers.toy_envs:ContinuousBandit"}
IMAGES = {"factory": "tests.helpers.space_envs:ImageBandit"}
PREDICTIVE = {"name": "examples.own_loss.auxiliary:PredictivePPO", "epochs": 1}
REPLAY = {"learningStarts": 0, "updatesPerStep": 0.05, "batchSize": 16}


class Anchored:
    """It pulls a module of its own toward a noisy 1, and counts its calls."""

    def __init__(self, config, noise=0.1):
        super().__init__(config)
        self.anchor, self.noise, self.calls = nn.Linear(1, 1), noise, 0
        self.slow_anchor = TargetNetwork(self.anchor)

    def extend(self, loss, metrics):
        self.calls += 1
        self.slow_anchor.soft_update(0.5)
        error = self.anchor.bias[0] - 1 + self.noise * torch.randn(()) + 1e-3 * self.slow_anchor.module.bias[0].detach()
        return loss + error.square(), metrics | {"calls": self.calls, "anchor": self.anchor.bias[0]}


class AnchoredDQN(Anchored, DQN):
    def loss(self, batch, context):
        return self.extend(*super().loss(batch, context))


class AnchoredSAC(Anchored, SAC):
    def actor_loss(self, batch, context):
        return self.extend(*super().actor_loss(batch, context))


class AnchoredTD3(Anchored, TD3):
    def critic_loss(self, batch, context):
        return self.extend(*super().critic_loss(batch, context))


class RemembersItsRows(PPO):
    def __init__(self, config):
        super().__init__(config)
        self.scale, self.mean = nn.Parameter(torch.zeros(())), 0.0

    def loss(self, samples, context):
        loss, metrics = super().loss(samples, context)
        self.mean = 0.5 * self.mean + float(samples.rewards.mean())
        return loss + (self.scale - self.mean).square(), metrics


class Restless(SAC):
    """It keeps state in a built-in attribute, in the built-in generator, and in a gradient that is never zeroed."""

    def __init__(self, config):
        super().__init__(config)
        self.of_critics, self.of_actor = nn.Parameter(torch.zeros(())), {"heads": [nn.Parameter(torch.zeros(()))]}
        self.own = torch.zeros((), requires_grad=True)
        self.own_optimizer = torch.optim.SGD([self.own], 0.1)

    def critic_loss(self, batch, context):
        loss, metrics = super().critic_loss(batch, context)
        return loss + self.of_critics, metrics

    def actor_loss(self, batch, context):
        (self.own - torch.rand((), generator=self.init_generator)).square().backward()
        self.own_optimizer.step()
        self.target_entropy += self.own.item()
        loss, metrics = super().actor_loss(batch, context)
        return loss + self.of_actor["heads"][0], metrics


class PlainTensor(PPO):
    def __init__(self, config):
        super().__init__(config)
        self.beta = torch.zeros(1, requires_grad=True)


class FrozenCritic(PPO):
    def __init__(self, config):
        super().__init__(config)
        self.networks.critic.requires_grad_(False)


class Unchanged(PPO):
    pass


class OnlyALoss(PPO):
    def loss(self, samples, context):
        return super().loss(samples, context)[0]


class WithoutMetrics(PPO):
    def loss(self, samples, context):
        return super().loss(samples, context)[0], {}


class WithoutSuper(PPO):
    def __init__(self, config):
        pass


class OneLossSAC(SAC):
    def loss(self, batch, context):
        raise NotImplementedError


class UnweightedDQN(DQN):
    def loss(self, batch, context):
        return self.networks(batch.observations).mean(), {}


SUBCLASSES = {
    "lstm and masks": {"env": TICTACTOE, "algorithm": {"ppo": PREDICTIVE}, "network": {"lstm": 4, "hidden": [8]}},
    "images": {"env": IMAGES, "algorithm": {"dqn": REPLAY | {"name": f"{HERE}:AnchoredDQN", "prioritized": True}}},
    "sac": {"env": BANDIT, "algorithm": {"sac": REPLAY | {"name": f"{HERE}:AnchoredSAC", "config": {"noise": 0.2}}}},
    "td3": {"env": BANDIT, "algorithm": {"td3": REPLAY | {"name": f"{HERE}:AnchoredTD3"}}},
}


@pytest.mark.parametrize("case", SUBCLASSES)
def test_what_a_subclass_adds_is_trained_and_resumes_exactly(tmp_path, case):
    document = walk_training(steps=256, **SUBCLASSES[case])
    final = state_bytes(state := train(document))
    assert state_bytes(resumed(document, 2, tmp_path)) == final
    [first], [last] = (
        one.policies.algorithms[0].instance.added_optimizers.values() for one in (train(document, rounds=0), state)
    )
    assert not torch.equal(first.parameters()[-1], last.parameters()[-1])
    assert not state.policies.not_reproducible
    assert export_onnx(state.policies.latest)


def test_each_attribute_learns_from_its_own_loss_and_no_state_is_lost_in_a_resume_or_a_change(tmp_path):
    sac = REPLAY | {"name": f"{HERE}:Restless", "learningRate": 0.01, "criticLearningRate": 0.001}
    document = walk_training(env=BANDIT, algorithm={"sac": sac}, steps=256)
    state, change = train(document), {"atSteps": 128, "set": {"algorithm.sac.tau": 0.005}}
    assert state_bytes(resumed(document, 2, tmp_path)) == state_bytes(state)
    assert state_bytes(train(document | {"changes": [change]})) == state_bytes(state)
    sac = state.policies.algorithms[0].instance  # With a constant gradient, each of 12 steps is the learning rate.
    assert [sac.of_critics.item(), sac.of_actor["heads"][0].item()] == pytest.approx([-0.012, -0.12], rel=1e-3)


def test_a_replay_buffer_cannot_be_added_to_a_run():
    before, after = (
        Training.model_validate(walk_training(algorithm={"custom": {"name": "a:B", "replay": one}}))
        for one in (None, {})
    )
    assert "replay cannot be added or removed" in changes_since(before.document(), 64, after).refusal


def test_a_subclass_that_changes_nothing_learns_what_the_built_in_one_does_in_torch(monkeypatch):
    subclass = train(walk_training(algorithm={"ppo": {"name": f"{HERE}:Unchanged", "epochs": 1}}), rounds=2)
    monkeypatch.setattr(policy_set, "torch_reason", lambda _: "the test says so")
    built_in = train(walk_training(algorithm={"ppo": {"epochs": 1}}), rounds=2)
    assert subclass.policies.latest.digest() == built_in.policies.latest.digest()


def test_several_learners_keep_the_same_state():
    document = walk_training(algorithm={"ppo": {"name": f"{HERE}:RemembersItsRows", "epochs": 1}})
    first, second = on_each_learner(2, lambda dist: train(document, rounds=3, dist=dist))
    assert state_bytes(first) == state_bytes(second)
    assert first.policies.algorithms[0].instance.scale > 0


@pytest.mark.parametrize(
    ("algorithm", "name", "settings", "cause"),
    [
        ("dqn", "Unchanged", {}, "should be a subclass of rollcast.algorithms.DQN"),
        ("ppo", "Missing", {}, "could not be made: .*Missing"),
        ("ppo", "Unchanged", {"config": {"wieght": 1}}, "unexpected keyword argument 'wieght'"),
        ("ppo", "WithoutSuper", {}, r"should call super\(\).__init__\(config\)"),
        ("ppo", "PlainTensor", {}, "self.beta would not be trained"),
        ("ppo", "FrozenCritic", {}, "a built-in network cannot be frozen"),
        ("ppo", "OnlyALoss", {}, "should return the loss and a dict of metrics"),
        ("ppo", "WithoutMetrics", {"targetKl": 1}, "should return the metric approximateKl, for targetKl"),
        ("sac", "OneLossSAC", {}, "loss would never be called, because SAC has critic_loss and actor_loss"),
        ("dqn", "UnweightedDQN", REPLAY | {"prioritized": True}, "must call weighted_mean"),
    ],
)
def test_a_mistake_in_a_subclass_names_its_cause(algorithm, name, settings, cause):
    document = walk_training(algorithm={algorithm: settings | {"name": f"{HERE}:{name}"}})
    with pytest.raises(UnfixableError, match=cause):
        train(document | ({"env": BANDIT} if algorithm == "sac" else {}), rounds=1)


class Recorder(rollcast.CustomAlgorithm):
    seen: ClassVar[list] = []

    def learn(self, batch):
        columns = batch.envs, batch.episodes, batch.times, batch.agents, *batch.observations.rows.T, batch.discounts
        Recorder.seen += torch.stack(columns, 1).tolist()


class QLearning(rollcast.CustomAlgorithm):
    def __init__(self, network):
        super().__init__(network)
        self.optimizer = torch.optim.Adam(network.parameters(), 0.01)

    def learn(self, batch):
        targets = batch.rewards + batch.discounts * self.network(batch.next_observations).detach().amax(1)
        self.minimize((self.network(batch.observations).gather(1, batch.actions[:, None])[:, 0] - targets).square())

    def minimize(self, losses):
        self.optimizer.zero_grad()
        losses.mean().backward()
        self.optimizer.step()


class Imitation(QLearning):
    """It learns the bandit's known answer through sampled actions."""

    def learn(self, batch):
        actions, log_probs = self.network.sample(batch.observations)
        wanted = batch.observations.rows @ torch.tensor([[-0.5], [0], [0.5]])
        self.minimize((actions - wanted).square().sum(1) + 1e-3 * log_probs)


@pytest.mark.parametrize("replay", [None, REPLAY | {"batchSize": 128}])
def test_a_custom_algorithm_gets_each_steps_indices(monkeypatch, replay):
    monkeypatch.setattr(Recorder, "seen", [])
    custom = {"name": f"{HERE}:Recorder", "gamma": 0.5, "replay": replay}
    train(walk_training(env=HIGHER, algorithm={"custom": custom}, rolloutSteps=3), rounds=2)
    envs, episodes, times, agents, seats, halves, discounts = np.array(Recorder.seen).T
    assert (set(envs), set(episodes)) == (set(range(8)), {0, 1, 2})
    assert (agents.tolist(), times.tolist()) == (seats.tolist(), (2 * halves).tolist())
    assert discounts.tolist() == (0.5 * (times == 0)).tolist()
    assert replay or len(np.unique(Recorder.seen, axis=0)) == 8 * 6 * 2


@pytest.mark.parametrize(
    ("env", "custom", "goal"),
    [
        (None, {"name": f"{HERE}:QLearning", "head": "epsilonGreedy", "replay": REPLAY, "gamma": 0.5}, 20),
        (BANDIT, {"name": f"{HERE}:Imitation", "head": "squashedGaussian", "exploration": {}}, -0.05),
        (BANDIT, {"name": "examples.off_policy.ddpg:DDPG", "head": "deterministic", "replay": REPLAY}, None),
    ],
)
def test_a_custom_algorithm_with_another_head_resumes_exports_and_learns(tmp_path, env, custom, goal):
    document = walk_training(algorithm={"custom": custom}, **({"env": env} if env else {}))
    short = document | {"steps": 256}
    assert state_bytes(resumed(short, 2, tmp_path)) == state_bytes(state := train(short))
    assert export_onnx(state.policies.latest)
    assert rollcast.load_policy(reference.save_policy(state, tmp_path)).steps == 256
    assert goal is None or mean_return(document) > goal  # test_examples.py trains DDPG.


def test_a_head_that_does_not_fit_the_actions_is_refused():
    with pytest.raises(UnfixableError, match="the head deterministic needs Box actions with finite bounds"):
        train(walk_training(algorithm={"custom": {"name": f"{HERE}:QLearning", "head": "deterministic"}}))


def test_the_network_has_the_spaces():
    spaces = gymnasium.spaces
    space = spaces.Dict(
        a=spaces.Box(np.float32([-np.inf, 0]), np.float32([1, 2])),
        b=spaces.Tuple(
            [spaces.Discrete(3, start=2), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[1, 1])]
        ),
        c=spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 9, (1,), np.int32)]),
    )
    env = gymnasium.Env()
    env.observation_space = env.action_space = space
    assert to_gymnasium(spaces_of(env).action) == space
    network = (
        train(walk_training(algorithm={"custom": {"name": f"{HERE}:Recorder"}}), rounds=0)
        .policies.algorithms[0]
        .networks
    )
    assert (network.observation_space.shape, network.action_space) == ((2,), spaces.Discrete(2))
