"""Jobs with custom networks and algorithms, recurrent policies, images and code in a ConfigMap, under faults."""

import json
from pathlib import Path

import pytest

from benchmarks import pong
from rollcast.messaging import wire
from rollcast.messaging.security import Security
from rollcast.messaging.transport import Transport
from rollcast.spec.loader import load_job
from tests.helpers.docs import blocks
from tests.helpers.faults import FREQUENT_CHECKPOINTS, kill_an_actor_and_the_learner, throttled
from tests.helpers.reference import final_policy, walk_training
from tests.helpers.system import wait_until
from tests.messaging.raw_peer import listed_member

pytestmark = pytest.mark.integration

NESTED_ENV = {
    "factory": "tests.helpers.space_envs:RandomObservations",
    "kwargs": {"observations": "cameras", "actions": "everything"},
}
VECTOR_ENV = {"factory": "tests.helpers.space_envs:vector_env", "kwargs": {"mode": "NextStep"}}
IRREGULAR_NETWORK = {"custom": {"name": "tests.helpers.custom_models:IrregularEncoder"}, "hidden": [16]}
STATEFUL_ALGORITHM = {"custom": {"name": "tests.helpers.custom_models:StatefulAlgorithm"}}


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param(
            {
                "env": throttled(NESTED_ENV),
                "network": IRREGULAR_NETWORK,
                "algorithm": STATEFUL_ALGORITHM,
            },
            id="own-network-and-algorithm",
        ),
        pytest.param({"network": {"lstm": 8}, "policyLag": 1}, id="lstm"),
        pytest.param(
            {
                "env": throttled(VECTOR_ENV) | {"batched": True},
                "network": {"lstm": 8},
                "inference": "remote",
            },
            id="batched-remote-lstm",
        ),
    ],
)
def test_a_job_ends_with_the_same_weights_after_an_actor_and_the_learner_are_killed(start, throttle, changes):
    training = walk_training(checkpoint=FREQUENT_CHECKPOINTS, steps=1920, **changes)
    run = start({"training": training}, throttled=True)
    kill_an_actor_and_the_learner(run, throttle)
    assert (run.policy, run.status["reproducible"]) == (final_policy(training), True)


def test_bad_messages_are_dropped_and_counted_and_the_job_goes_on(start, throttle, own_redis):
    training = walk_training()
    run = start(
        {"training": training, "faultTolerance": {"maxMessageBytes": 2**20}}, "--redis", own_redis.url, throttled=True
    )
    run.advance()
    variables = Path(f"/proc/{run.pid('actor-0')}/environ").read_text().split("\0")
    variables = dict(variable.split("=", 1) for variable in variables if variable)
    learner = listed_member(own_redis, type("Group", (), {"name": variables["ROLLCAST_GROUP"]}), "learner")
    transport = Transport.open("stray", "tcp", "127.0.0.1", Security(variables["ROLLCAST_TOKEN"], False), 10)
    try:
        link = transport.dial(learner.name, learner.address, learner.instance)
        link.send(wire.encode(wire.Hello("stray", wire.Member("stray", "stray", transport.address, "stray"), 1)))
        link.send(b"\xc1 not a packet")
        link.send(wire.encode(wire.Data("stray", "s", "m", None, wire.msgspec.Raw(b"\x92\x63\x00"))))
        link.send(wire.encode(wire.Data("stray", "s", "m", None, wire.msgspec.Raw(b"\xc0"))), [bytes(2**20)])

        def dropped():
            transport.watch(50)
            metrics = run.metrics("learner-0")
            return [metrics[f"rollcast_dropped_messages_total:{why}"] for why in ("malformed", "oversized")]

        wait_until(lambda: dropped() == [2, 1], "the three to be counted")
    finally:
        transport.close()
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert (run.policy, run.status["restarts"]) == (final_policy(training), {})


def test_an_environment_in_a_config_map_in_the_jobs_file_trains_and_is_evaluated(tmp_path, rollcast):
    [text] = [block for block in blocks("kubernetes.md", "yaml") if "kind: ConfigMap" in block]
    (tmp_path / "job.yaml").write_text(text)
    assert rollcast("run", "job.yaml", "--out", "run").returncode == 0
    assert json.loads(rollcast("evaluate", "run", "--json").stdout)["meanReturn"] == 1


def test_pong_runs_and_resumes(tmp_path):
    assert load_job(pong.EXAMPLE).spec.training.effective_reward_clip.sign
    run = pong.interrupted_run(tmp_path, 4096)
    assert (run.status["phase"], run.steps, run.status["reproducible"]) == ("Succeeded", 4096, True)
    assert 2048 <= run.resumed_at[0] < 4096
