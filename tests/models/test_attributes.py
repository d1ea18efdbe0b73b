"""The state that users' networks and algorithms keep outside `state_dict`: it is exact, or the run says why not."""

import itertools
import random
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.spaces import flatdim
from torch import nn

import rollcast
from benchmarks.user_code import Reinforce, RunningBaseline, decaying
from rollcast.models.attributes import UnsavableError, load_attributes, save_attributes
from rollcast.policies.policy_file import encode_policy
from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.learner.learner import shard_config
from rollcast.training.protocol import RolloutTask
from tests.envs.shard_runner import as_bytes
from tests.helpers.reference import DQN, env_config_of, resumed, train, walk_training

FOURIER = {"network": {"custom": {"name": "benchmarks.user_code:FourierEncoder"}, "hidden": [16]}}


def count_in(box):
    box["calls"] += 1
    return box["calls"]


def with_attribute():
    def function():
        function.calls += 1
        return function.calls

    function.calls = 0
    return function


CALLABLES = {
    "object": lambda: partial(RunningBaseline(), torch.ones(1)),
    "closure": lambda: decaying(1.0),
    "partial": lambda: partial(count_in, Counter()),
    "function attribute": with_attribute,
    "NumPy's method": lambda: np.random.default_rng(0).random,
    "random's method": lambda: random.Random(0).random,
    "torch generator": lambda: partial(torch.rand, (), generator=torch.Generator().manual_seed(0)),
}


@pytest.mark.parametrize("kind", CALLABLES)
def test_a_callable_goes_on_where_it_was_saved(kind):
    original, restored = {"call": CALLABLES[kind]()}, {"call": CALLABLES[kind]()}
    first = original["call"]()
    saved = {name: array.copy() for name, array in save_attributes(original, "tests", algorithm=True).items()}
    assert load_attributes(restored, saved, "tests", algorithm=True) == []
    assert restored["call"]() == original["call"]() != first


def test_state_that_cannot_be_saved_is_refused_or_named():
    with pytest.raises(UnsavableError, match=r"self\.config is a SimpleNamespace"):
        save_attributes({"config": SimpleNamespace()}, "tests", algorithm=True)
    saved = save_attributes({"tick": itertools.count().__next__}, "tests", algorithm=True)
    assert load_attributes({"tick": itertools.count().__next__}, saved, "tests", algorithm=True) == ["self.tick"]


class Ticking(nn.Linear):
    """It keeps state in an iterator, which nothing can save."""

    def __init__(self, space):
        super().__init__(flatdim(space), 4)
        self.ticks = itertools.count()

    def forward(self, observation):
        return super().forward(observation) + (next(self.ticks) / 1e6 if self.training else 0)


class Unseeded(nn.Linear):
    def __init__(self, space):
        super().__init__(flatdim(space), 4)
        self.generator = np.random.default_rng()

    def forward(self, observation):
        return super().forward(observation) + self.generator.random()


class CountsItsActions(nn.Linear):
    def __init__(self, space):
        super().__init__(flatdim(space), 4)
        self.calls = 0

    def forward(self, observation):
        self.calls += 1
        return super().forward(observation) + self.calls / 10


def own_network(cls):
    return {"network": {"custom": {"name": f"{__name__}:{cls.__name__}"}}}


@pytest.mark.parametrize(
    "changes",
    [FOURIER, FOURIER | {"algorithm": DQN}, {"algorithm": {"custom": {"name": "benchmarks.user_code:Reinforce"}}}],
    ids=["network", "target network", "algorithm"],
)
def test_a_resumed_run_ends_like_a_straight_one(tmp_path, monkeypatch, changes):
    def policy_of(state):
        assert state.policies.not_reproducible is None
        return encode_policy(state.policies.latest, env_config_of(state))

    document = walk_training(steps=512, **changes)
    monkeypatch.setattr(Reinforce, "updates", 0)
    straight = policy_of(train(document))
    Reinforce.updates = 0
    checkpoint = train(document, rounds=4).to_checkpoint()
    Reinforce.updates = 0  # As in a new process.
    assert policy_of(train(document, checkpoint=checkpoint)) == straight


def test_a_stored_policy_runs_the_network_that_the_learner_trained(tmp_path):
    state = train(walk_training(steps=128, **FOURIER))
    (path := tmp_path / "policy.safetensors").write_bytes(encode_policy(state.policies.latest, env_config_of(state)))
    trained, loaded = state.policies.algorithms[0].networks.trunk.user_module, rollcast.load_policy(path)
    module = loaded._network.trunk.module.user_module
    assert torch.equal(module.frequencies, trained.frequencies) and torch.equal(module.phases, trained.phases)
    assert module.gradient_steps == trained.gradient_steps > 0
    assert loaded.value([1, 0]) == loaded.value([1, 0])  # Its noise depends only on its input.


def test_what_a_network_changes_while_acting_does_not_reach_the_next_rollout():
    state = train(walk_training(**own_network(CountsItsActions)), rounds=0)
    busy, idle = (RolloutWorker(shard_config(state.training)) for _ in range(2))
    busy.run(RolloutTask(1, 0, shard_state=[]), state.policies.latest)
    task = RolloutTask(0, 0, shard_state=[])
    assert as_bytes(busy.run(task).rollout) == as_bytes(idle.run(task, state.policies.latest).rollout)


def test_a_network_with_randomness_of_its_own_is_not_called_reproducible():
    state = train(walk_training(steps=64, **own_network(Unseeded)))
    assert "Unseeded computes something else each time that it is built" in state.policies.not_reproducible


def test_a_resume_that_cannot_restore_an_attribute_names_it(tmp_path):
    document = walk_training(steps=128, **own_network(Ticking))
    assert train(document).policies.not_reproducible is None
    assert "keeps state in self.ticks" in resumed(document, 1, tmp_path).policies.not_reproducible
