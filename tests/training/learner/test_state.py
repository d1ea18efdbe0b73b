import numpy as np
import pytest

from rollcast.algorithms.policy_set import PolicySet
from rollcast.models.dist_context import SINGLE_LEARNER
from rollcast.storage.checkpoints import newest_checkpoint, save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.training.learner.resume import resume
from rollcast.training.learner.state import TrainingState
from rollcast.training.parallel.chunks import StateAssembler, split_state
from tests.helpers.reference import (
    CURRICULUM,
    DQN,
    HARBOUR,
    IMPALA,
    PRIORITIZED_DQN,
    SAC,
    TICTACTOE,
    train,
    walk_training,
)

EVERYTHING = {"normalize": {"observations": True, "rewards": True}, "evaluation": {"everySteps": 128}, "steps": 640}


def contents(state):
    checkpoint = state.to_checkpoint()
    arrays = {name: (array.dtype, array.tobytes()) for name, array in checkpoint.arrays.items()}
    for name, read in checkpoint.segments.items():  # However they are cut.
        for field, array in read().items():
            key = name.partition("-")[0], field
            arrays[key] = arrays.get(key, b"") + (array.tobytes() if field != "start" else b"")
    return checkpoint.state, arrays


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize(
    "env",
    [
        {"factory": "tests.helpers.toy_envs:walk"},
        {"factory": "tests.helpers.toy_envs:ContinuousBandit"},
        {"id": "Pendulum-v1"},
    ],
)
def test_a_checkpoint_holds_everything(tmp_path, env, lag):
    training = walk_training(env=env, policyLag=lag, **EVERYTHING)
    save_checkpoint(Fence.acquire(tmp_path, "run", 1), train(training, rounds=5).to_checkpoint(), keep=1)
    assert contents(train(training, checkpoint=newest_checkpoint(tmp_path)[0])) == contents(train(training))


@pytest.mark.parametrize(
    "changes",
    [
        {"algorithm": DQN},
        {"algorithm": PRIORITIZED_DQN, "policyLag": 1, "rewardClip": {"max": 0.5}},
        {"algorithm": SAC, "env": {"id": "Pendulum-v1"}},
        {"algorithm": IMPALA, "policyLag": 1},
        {"env": HARBOUR, "agents": {"share": False}},
        {"env": TICTACTOE, "algorithm": PRIORITIZED_DQN, "agents": {"share": False}, "rolloutSteps": 1, "steps": 200},
        {"env": TICTACTOE, "algorithm": IMPALA, "policyLag": 1},
        CURRICULUM,
        CURRICULUM | {"policyLag": 1},
    ],
    ids=lambda changes: str(changes)[:60],
)
def test_a_checkpoint_holds_everything_for_every_algorithm_and_kind_of_environment_through_many_resumes(
    tmp_path, changes
):
    training, fence, checkpoint = walk_training(**EVERYTHING | changes), Fence.acquire(tmp_path, "run", 1), None
    for rounds in (1, 2, 3, 6, 7):
        save_checkpoint(fence, train(training, rounds=rounds, checkpoint=checkpoint).to_checkpoint(), keep=1)
        checkpoint = newest_checkpoint(tmp_path)[0]
    assert contents(train(training, checkpoint=checkpoint)) == contents(train(training))


def test_the_lag_is_exactly_one_round():
    two, three = (train(walk_training(policyLag=1), rounds=rounds) for rounds in (2, 3))
    assert three.policies.lagged.steps == 128
    assert all(
        np.array_equal(array, two.policies.latest.arrays[0][name])
        for name, array in three.policies.lagged.arrays[0].items()
    )


def test_with_constant_schedules_an_extended_run_equals_a_straight_one():
    longer, finished = walk_training(steps=640, policyLag=1), train(walk_training(steps=320, policyLag=1))
    assert contents(train(longer, checkpoint=finished.to_checkpoint())) == contents(train(longer))


def test_a_learner_with_other_arithmetic_than_its_checkpoint_says_so(tmp_path):
    trained, fence = train(walk_training(), rounds=1), Fence.acquire(tmp_path, "run", 1)
    training = trained.training
    save_checkpoint(
        fence, TrainingState(training, trained.policies, {"torch arithmetic": "aaaa"}).to_checkpoint(), keep=1
    )

    def reason(sample):
        return resume(
            training, fence, {"torch arithmetic": sample}, SINGLE_LEARNER, pytest.fail
        ).reproducibility.not_reproducible

    assert reason("aaaa") is None
    assert (
        reason("bbbb") == "the learner differs from the one that saved step 64 in torch arithmetic (bbbb against aaaa)"
    )


def test_a_follower_gets_the_same_policies_through_small_chunks():
    state, assembler = train(walk_training(algorithm=PRIORITIZED_DQN, **EVERYTHING), rounds=6), StateAssembler()
    *chunks, last = split_state(state.policies.state_dict(), 1024)
    assert max(chunk.values.nbytes for chunk in chunks) == 512
    for chunk in chunks:
        assembler.add(chunk)
    copied = PolicySet.from_state(state.training, assembler.complete(last))
    assert copied.replay_size == 200
    assert contents(TrainingState(state.training, copied, {})) == contents(
        TrainingState(state.training, state.policies, {})
    )


def test_each_key_and_array_of_a_checkpoint_has_one_owner():
    state = train(walk_training(algorithm=PRIORITIZED_DQN, policyLag=1, **EVERYTHING), rounds=6)
    owners = [owner for owner in vars(state).values() if hasattr(owner, "state_dict")]
    names = [name for owner in owners for name in (*owner.state_dict().values, *owner.state_dict().arrays)]
    checkpoint = state.to_checkpoint()
    assert sorted(names) == sorted(
        [*checkpoint.state.keys() - {"counters"}, *checkpoint.state["counters"], *checkpoint.arrays]
    )
