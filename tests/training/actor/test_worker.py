from dataclasses import replace

import pytest

from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.learner.learner import shard_config
from rollcast.training.protocol import RolloutTask
from tests.helpers.reference import train, walk_training


def test_an_actor_that_failed_to_load_new_weights_does_not_collect_with_the_old_ones():
    old, new = (train(walk_training(), rounds=rounds) for rounds in (1, 2))
    worker, task = RolloutWorker(shard_config(old.training)), RolloutTask(0, 0, shard_state=[])
    assert worker.run(task, old.policies.latest, version=1).policy_version == 1
    assert worker.run(task, version=2).declined
    with pytest.raises(KeyError):
        worker.run(task, replace(new.policies.latest, spec=replace(new.policies.spec, action_head="none")), version=2)
    assert worker.run(task, version=2).declined and worker.run(task, version=1).declined
    assert worker.run(task, new.policies.latest, version=2).policy_version == 2
