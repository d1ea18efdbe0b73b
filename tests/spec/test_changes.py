import pytest

from rollcast.spec.changes import changes_since
from rollcast.spec.training import Training

SAVED = {"env": {"id": "CartPole-v1"}, "steps": 8192, "algorithm": {"ppo": {}}}
SCHEDULE = {"algorithm": {"ppo": {"clipRange": {"start": 0.2, "end": 0}}}}


@pytest.mark.parametrize(
    ("saved", "change", "refused", "diverges"),
    [
        ({}, {}, False, False),
        ({}, {"checkpoint": {"keep": 1}, "taskTimeoutSeconds": 1, "evaluation": {"everySteps": 1}}, False, False),
        ({}, {"steps": 100_000}, False, False),
        ({}, {"steps": 4000}, False, False),
        (SCHEDULE, {"steps": 8000}, False, False),
        (SCHEDULE, {"steps": 100_000}, False, True),
        ({}, SCHEDULE, False, True),
        ({}, {"inference": "remote", "waitForAllActors": True}, False, False),
        ({}, {"rewardClip": {"sign": True}}, False, True),
        ({}, {"commander": {"config": {"a": 1}}}, False, True),
        ({"algorithm": {"dqn": {}}}, {"steps": 100_000}, False, True),
        ({"algorithm": {"dqn": {"exploration": {"perShard": True}}}}, {"steps": 100_000}, False, False),
        ({"algorithm": {"dqn": {}}}, {"algorithm": {"dqn": {"nStep": 1}}}, False, True),
        ({"algorithm": {"dqn": {}}}, {"algorithm": {"dqn": {"bufferSize": 1}}}, True, True),
        ({}, {"algorithm": {"impala": {}}}, True, True),
        ({"commander": {"name": "mine"}}, {"steps": 100_000}, False, True),
        ({}, {"commander": {"name": "mine"}}, True, False),
        ({}, {"agents": {"share": False}}, True, False),
        ({}, {"threads": 2}, False, False),  # The fingerprint decides this and the next.
        ({}, {"arithmetic": "portable"}, False, False),
        ({}, {"env": {"id": "CartPole-v1", "freshEachEpisode": True}}, False, True),
        ({}, {"steps": 2048}, True, False),
        ({}, {"env": {"id": "Acrobot-v1"}}, True, False),
        ({}, {"env": {"id": "CartPole-v1", "kwargs": {"a": None}}}, True, False),
        *(({}, {field: 1}, True, False) for field in ("seed", "shards", "envsPerShard", "rolloutSteps", "policyLag")),
        ({}, {"network": {"activation": "relu"}}, True, False),
        ({}, {"normalize": {"rewards": True}}, True, False),
    ],
)
def test_a_change_before_resuming_is_harmless_or_refused_or_changes_the_weights(saved, change, refused, diverges):
    changes = changes_since(SAVED | saved, 4096, Training.model_validate(SAVED | saved | change))
    assert (bool(changes.refusal), bool(changes.divergence)) == (refused, diverges)
    for text in filter(None, (changes.refusal, changes.divergence)):
        assert f"spec.training.{next(iter(change))}" in text
