"""Learners that share each gradient step, as threads in a real gloo group."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from rollcast.algorithms.minibatches import minibatches
from rollcast.errors import UnfixableError
from rollcast.models.devices import CPU, refuse_shared_gpu
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.training.parallel.collectives import Rendezvous, broadcast, sum_in_rank_order
from tests.helpers.reference import HARBOUR, IMPALA, PRIORITIZED_DQN, SAC, TICTACTOE, train, walk_training

FULL_BATCH_PPO = {"ppo": {"epochs": 1, "minibatchSize": 10**6, "entropyCoefficient": 0.1, "maxGradNorm": 1000}}
AT_ONCE = {"learningStarts": 0, "updatesPerStep": 1 / 64}
BOTH = {"observations": True, "rewards": True}


class GlooContext(DistContext):
    def __init__(self, rendezvous, rank, size):
        super().__init__()
        rendezvous = Rendezvous.open(rendezvous.host, rendezvous.port, 60) if rank else rendezvous
        self.rank, self.world_size, self._group = rank, size, rendezvous.join("127.0.0.1", rank, size, CPU)

    def all_reduce(self, tensor):
        self._group.allreduce([tensor]).wait()

    def broadcast(self, tensor):
        broadcast(self._group, tensor)


def on_each_learner(size, work):
    rendezvous = Rendezvous.open("127.0.0.1", None, 60)
    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(lambda rank: work(GlooContext(rendezvous, rank, size)), range(size)))


@pytest.mark.parametrize(
    ("size", "changes"),
    [
        (2, {"algorithm": FULL_BATCH_PPO, "normalize": BOTH}),
        (3, {"algorithm": FULL_BATCH_PPO, "env": TICTACTOE}),
        (3, {"algorithm": FULL_BATCH_PPO, "shards": 2}),
        (2, {"algorithm": FULL_BATCH_PPO, "network": {"lstm": 4}}),
        (2, {"algorithm": {"impala": IMPALA["impala"] | {"batchShards": 4}}, "env": HARBOUR}),
        (3, {"algorithm": {"dqn": PRIORITIZED_DQN["dqn"] | AT_ONCE}}),
        (3, {"algorithm": {"dqn": PRIORITIZED_DQN["dqn"] | AT_ONCE | {"batchSize": 2}}}),
        (
            2,
            {"algorithm": {"sac": SAC["sac"] | AT_ONCE}, "env": {"factory": "tests.helpers.toy_envs:ContinuousBandit"}},
        ),
        (2, {"algorithm": {"td3": SAC["sac"] | AT_ONCE | {"policyDelay": 1}}, "env": {"id": "Pendulum-v1"}}),
        (
            3,
            {
                "algorithm": {"dqn": AT_ONCE | {"hindsight": {}}},
                "env": {"factory": "examples.hindsight.bits:BitFlipping"},
            },
        ),
    ],
    ids=["ppo", "uneven", "idle", "lstm", "impala", "dqn", "dqn-idle", "sac", "td3", "hindsight"],
)
def test_the_gradient_of_several_learners_is_that_of_one(size, changes):
    """After one step, Adam's mean is a tenth of the gradient."""
    document = walk_training(**changes)
    alone = train(document, rounds=1).to_checkpoint().arrays
    first, *others = on_each_learner(size, lambda dist: train(document, rounds=1, dist=dist).to_checkpoint().arrays)
    gradients = [name for name in alone if "adam." in name and ".mean." in name]
    assert {float(alone[name]) for name in alone if ".steps." in name} == {1}
    assert max(np.abs(alone[name]).max() for name in gradients) > 1e-3
    for name in [*gradients, *(name for name in alone if "priorities" in name)]:
        assert first[name] == pytest.approx(alone[name], rel=1e-3, abs=1e-6), name
    assert all(first[name].tobytes() == other[name].tobytes() for other in others for name in first)


def test_each_row_is_used_once_and_a_minibatch_is_standardized_as_a_whole():
    advantages = [np.arange(7.0), 10 + np.arange(3.0) ** 2]

    def epoch(dist):
        own = advantages[dist.rank]
        return list(minibatches(own, None, 4, 10, len(own) / 10, dist, np.random.default_rng(0)))

    epochs = on_each_learner(2, epoch)
    for own, epoch_minibatches in zip(advantages, epochs, strict=True):
        assert sorted(
            np.concatenate([minibatch.rows for minibatch in epoch_minibatches if minibatch.batch_fraction])
        ) == list(range(len(own)))
    for epoch_minibatches in list(zip(*epochs, strict=True))[:-1]:
        whole = np.concatenate([minibatch.advantages for minibatch in epoch_minibatches if minibatch.batch_fraction])
        parts = zip(advantages, epoch_minibatches, strict=True)
        raw = np.concatenate([own[minibatch.rows] for own, minibatch in parts if minibatch.batch_fraction])
        assert whole == pytest.approx((raw - raw.mean()) / raw.std(ddof=1))
        assert sum(minibatch.batch_fraction for minibatch in epoch_minibatches) == pytest.approx(1)
    alone = minibatches(np.arange(10.0), None, 4, 10, 1, SINGLE_LEARNER, np.random.default_rng(0))
    assert [len(minibatch.rows) for minibatch in alone] == [4, 4, 2]


def test_any_buffer_becomes_that_of_learner_0():
    def buffers(dist):
        row, small = torch.arange(6.0) + 100 * dist.rank, torch.tensor(dist.rank, dtype=torch.int16)
        for tensor in (row[::2], small, torch.zeros(0)):
            dist.broadcast(tensor)
        return row.tolist(), small.item()

    assert on_each_learner(2, buffers)[1] == ([0, 101, 2, 103, 4, 105], 0)


def test_the_sum_for_gpus_adds_in_the_order_of_the_ranks():
    def total(dist):
        tensor = torch.tensor([[1e8, 1.0], [-1e8, 1e8], [1.0, -1e8]][dist.rank])
        sum_in_rank_order(dist._group, tensor)
        return tensor.tolist()

    assert on_each_learner(3, total) == [[1, 0]] * 3


def test_two_learners_on_one_gpu_are_refused():
    refuse_shared_gpu({"a": None, "b": None, "c": "x", "d": "y"})
    with pytest.raises(UnfixableError, match="a and c are on the same GPU"):
        refuse_shared_gpu({"a": "x", "b": "y", "c": "x"})
