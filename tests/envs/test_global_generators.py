"""Environments that seed and use the global generators."""

import pytest

from rollcast.envs import global_generators
from rollcast.envs.determinism import DeterminismReport, check_determinism
from rollcast.envs.factory import EnvConfig
from rollcast.envs.shard_state import shard_state_after
from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.learner.learner import shard_config
from rollcast.training.protocol import RolloutTask
from tests.envs.shard_runner import as_bytes
from tests.helpers.awkward_envs import awkward
from tests.helpers.reference import train, walk_training


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(global_generators, "_seen_in_use", set())


@pytest.mark.parametrize("generator", ["numpy", "random", "torch"])
def test_a_rollout_depends_neither_on_the_actors_other_shards_nor_on_a_move(generator):
    state = train(walk_training(env=awkward("GlobalWalk", generator=generator)), rounds=0)
    config, weights = shard_config(state.training), state.policies.latest

    def two_rounds(*, neighbour, moved):
        global_generators._seen_in_use.clear()
        worker = RolloutWorker(config)
        first = worker.run(RolloutTask(0, 0, shard_state=[]), weights).rollout
        if neighbour:
            worker.run(RolloutTask(1, 0, shard_state=[]))
        task = RolloutTask(0, 1, shard_state=shard_state_after([], first, 1000) if moved else None)
        result = (RolloutWorker(config) if moved else worker).run(task, weights)
        assert result.restore_error is None
        return as_bytes([first, result.rollout])

    alone = two_rounds(neighbour=False, moved=False)
    assert two_rounds(neighbour=True, moved=False) == alone == two_rounds(neighbour=False, moved=True)


def test_other_environments_pay_for_no_swapping():
    train(walk_training(env={"id": "CartPole-v1"}, steps=128))
    assert not global_generators._seen_in_use


def test_check_passes_an_environment_that_seeds_a_global_generator():
    env_config = EnvConfig(**awkward("GlobalWalk", generator="numpy"))
    assert check_determinism(env_config, seed=0, episodes=3, max_steps=20) == DeterminismReport(0, 0, 0)


def test_check_catches_instances_that_share_state():
    report = check_determinism(EnvConfig(**awkward("SharedCounter")), seed=0, episodes=3, max_steps=20)
    assert report == DeterminismReport(0, 0, interfering=3)
