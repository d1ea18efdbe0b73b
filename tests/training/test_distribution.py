import numpy as np
import pytest

from rollcast.algorithms.policy import Policy
from rollcast.spec.training import Training
from rollcast.training.dispatcher import Worker
from rollcast.training.distribution import Distribution
from rollcast.training.oracle import Oracle
from rollcast.training.orders import Query
from tests.helpers.reference import train, walk_training

A, B = Worker("a"), Worker("b")


@pytest.fixture(scope="module")
def versions():
    return [train(walk_training(), rounds=rounds).policy for rounds in (0, 1)]


def distribution_of(**changes):
    return Distribution(Training.model_validate(walk_training(mode="async", **changes)))


@pytest.mark.parametrize(("setting", "held", "sent"), [("all", [1, 1], 4), ("consumed", [1, 0], 3)])
def test_a_new_version_goes_to_every_actor_or_to_those_whose_data_was_consumed(versions, setting, held, sent):
    distribution = distribution_of(modelDistribution=setting)
    distribution.publish(versions[0])
    assert [distribution.for_task(actor)[0] is not None for actor in (A, B, A)] == [True, True, False]
    distribution.publish(versions[1], consumed=["a"])
    assert ([distribution.for_task(actor)[1] for actor in (A, B)], distribution.sent) == (held, sent)


def test_with_remote_inference_no_weights_leave_the_learner(versions):
    distribution = distribution_of(inference="remote")
    distribution.publish(versions[0])
    assert distribution.for_task(A)[0].parts == []
    distribution.publish(versions[1])
    assert (distribution.for_task(A), distribution.sent) == ((None, 1), 0)


@pytest.mark.parametrize(("merge", "batches"), [(True, [6]), (False, [1, 3, 2])])
def test_the_learner_answers_each_query_from_one_batch_or_from_one_for_each_shard(
    versions, monkeypatch, merge, batches
):
    queries = [Query(rows, 0, np.random.default_rng(rows).normal(size=(rows, 2))) for rows in (1, 3, 2)]
    expected = [Policy(versions[1]).outputs(query.records) for query in queries]
    outputs, sizes = Policy.outputs, []
    monkeypatch.setattr(
        Policy, "outputs", lambda self, records, _memory: sizes.append(len(records)) or outputs(self, records)
    )
    answers = Oracle(merge=merge).outputs(versions[1], queries)
    assert sizes == batches
    assert all(np.allclose(*pair, atol=1e-6) for pair in zip(answers, expected, strict=True))
