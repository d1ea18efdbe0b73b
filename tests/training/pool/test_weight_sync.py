import numpy as np
import pytest

from rollcast.policies.network import InferenceNetwork
from rollcast.spec.training import Training
from rollcast.training.pool.dispatcher import Worker
from rollcast.training.pool.inference import InferenceServer
from rollcast.training.pool.weight_sync import WeightSync
from rollcast.training.protocol import InferenceRequest
from tests.helpers.reference import train, walk_training

A, B = Worker("a"), Worker("b")


@pytest.fixture(scope="module")
def versions():
    return [train(walk_training(), rounds=rounds).policies.latest for rounds in (0, 1)]


def weight_sync_of(**changes):
    return WeightSync(Training.model_validate(walk_training(mode="async", **changes)))


@pytest.mark.parametrize(("setting", "held", "sent"), [("all", [1, 1], 4), ("consumed", [1, 0], 3)])
def test_a_new_version_goes_to_every_actor_or_to_those_whose_data_was_consumed(versions, setting, held, sent):
    weight_sync = weight_sync_of(modelDistribution=setting)
    weight_sync.publish(versions[0])
    assert [weight_sync.for_next_task(actor)[0] is not None for actor in (A, B, A)] == [True, True, False]
    weight_sync.publish(versions[1], consumed_from=["a"])
    assert ([weight_sync.for_next_task(actor)[1] for actor in (A, B)], weight_sync.sent) == (held, sent)


def test_with_remote_inference_no_weights_leave_the_learner(versions):
    weight_sync = weight_sync_of(inference="remote")
    weight_sync.publish(versions[0])
    assert weight_sync.for_next_task(A)[0].arrays == []
    weight_sync.publish(versions[1])
    assert (weight_sync.for_next_task(A), weight_sync.sent) == ((None, 1), 0)


@pytest.mark.parametrize(("merge", "batches"), [(True, [6]), (False, [1, 3, 2])])
def test_the_learner_answers_each_request_from_one_batch_or_from_one_for_each_shard(
    versions, monkeypatch, merge, batches
):
    requests = [InferenceRequest(rows, 0, np.random.default_rng(rows).normal(size=(rows, 2))) for rows in (1, 3, 2)]
    expected = [InferenceNetwork(versions[1]).forward(request.observations)[0] for request in requests]
    forward, sizes = InferenceNetwork.forward, []
    monkeypatch.setattr(
        InferenceNetwork,
        "forward",
        lambda self, packed, state: sizes.append(len(packed)) or forward(self, packed, state),
    )
    answers = [outputs for outputs, _ in InferenceServer(merge=merge).forward(versions[1], requests)]
    assert sizes == batches
    assert all(np.allclose(*pair, atol=1e-6) for pair in zip(answers, expected, strict=True))
