import pytest

from rollcast.envs.factory import EnvConfig
from rollcast.envs.probe import describe_env
from rollcast.errors import UnfixableError
from rollcast.spec.training import Training
from rollcast.training.learner.memory_estimate import MemoryLimits, refuse_if_too_large
from tests.helpers.awkward_envs import awkward
from tests.helpers.reference import walk_training

GIB = 2**30
ATARI = {"env": awkward("Board", shape=(4, 84, 84), dtype="uint8")}


def check(changes, **limits):
    training = Training.model_validate(walk_training(**changes))
    env_spec = describe_env(EnvConfig(**training.env.model_dump()))
    refuse_if_too_large(training, env_spec, MemoryLimits(**{"learner": 16 * GIB, "actor": 16 * GIB} | limits))


@pytest.mark.parametrize(
    ("changes", "limits", "message"),
    [
        ({"network": {"hidden": [16384] * 8}}, {}, "the learner, .* lower spec.training.network.hidden"),
        ({"network": {"hidden": [8192] * 4}}, {"gpu": 4 * GIB}, "the learner's GPU, .*network.hidden"),
        (
            ATARI | {"shards": 64, "envsPerShard": 96, "rolloutSteps": 1024},
            {},
            "165.5 GiB is for a round .*rolloutSteps",
        ),
        ({"shards": 65536, "envsPerShard": 1024, "rolloutSteps": 1}, {}, "each actor, .*shards or envsPerShard"),
        (ATARI | {"algorithm": {"dqn": {"bufferSize": 10**7}}, "steps": 10**7}, {}, "algorithm.dqn.bufferSize"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_the_field_to_change(changes, limits, message):
    with pytest.raises(UnfixableError, match=message):
        check(changes, **limits)


@pytest.mark.parametrize(
    ("changes", "limits"),
    [
        (ATARI | {"algorithm": {"dqn": {"bufferSize": 10**6}}, "steps": 10**7}, {}),
        (ATARI | {"algorithm": {"dqn": {"bufferSize": 10**8}}, "steps": 10**5}, {}),
        ({"shards": 65536, "envsPerShard": 1024, "rolloutSteps": 1}, {"actors": 1000}),
    ],
    ids=["a million frames", "a buffer that never fills", "many actors"],
)
def test_a_job_that_could_fit_is_not_refused(changes, limits):
    check(changes, **limits)
    with pytest.raises(UnfixableError):
        check(changes, **limits, learner=GIB // 2)
