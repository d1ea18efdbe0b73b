"""A pod's monitor, as the operator's command starts it, with a real Redis."""

import os
import signal
import subprocess
import sys

import pytest

from rollcast.lifecycle.reports import decode_report, success_key
from rollcast.storage.logs import read_log
from tests.helpers.system import wait_until
from tests.operator.builders import pod_of, stored_job

GROUP = "job-0123abcd"
WAIT = "import sys; print('ready'); sys.stdin.read()"
WAIT_FOR_SIGTERM = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [15]); print('ready'); signal.sigwait([15])"


@pytest.fixture
def start(own_redis, tmp_path):
    def start(role, source, **variables):
        roles = {name: {"command": [sys.executable, "-c", source]} for name in ("learner", "actor")}
        [container] = pod_of(stored_job(roles | {"storage": {}}), role)["spec"]["containers"]
        given = {one["name"]: one["value"] for one in container["env"] if "value" in one}
        given |= {"ROLLCAST_REGISTRY": own_redis.url, "ROLLCAST_TERMINATION_LOG": str(tmp_path / "none"), **variables}
        given |= {"ROLLCAST_RUN_DIR": str(tmp_path)} if role == "learner" else {}
        return subprocess.Popen(
            container["command"], env=os.environ | given, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    return start


def test_the_run_folder_gets_the_log_of_an_actor_that_crashed_before_any_learner_ran(start, own_redis, tmp_path):
    actor = start("actor", "import os, sys; print('out'); print('err', file=sys.stderr); os.kill(os.getpid(), 9)")
    assert (actor.communicate()[0], actor.returncode) == (b"out\nerr\n", 128 + signal.SIGKILL)
    assert own_redis.client.get(success_key(GROUP)) is None
    learner = start("learner", WAIT)
    wait_until(lambda: read_log(tmp_path / "logs/job-actor-0.log") == b"out\nerr\n", "the actor's log")
    assert (learner.communicate()[0], learner.returncode) == (b"ready\n", 0)
    assert read_log(tmp_path / "logs/job-learner-0.log") == b"ready\n"
    assert decode_report(own_redis.client.get(success_key(GROUP))).incarnation == 1


def test_a_learner_that_exits_with_0_because_it_was_told_to_stop_has_not_succeeded(start, own_redis):
    with start("learner", WAIT_FOR_SIGTERM) as learner:
        assert learner.stdout.readline() == b"ready\n"
        learner.terminate()
        assert (learner.wait(), own_redis.client.get(success_key(GROUP))) == (0, None)


def test_a_long_log_keeps_its_end_within_the_limit(start, tmp_path):
    learner = start("learner", "print('x' * 300_000, 'the end')", ROLLCAST_LOG_BYTES="1000")
    assert len(learner.communicate()[0]) == 300_009
    kept = read_log(tmp_path / "logs/job-learner-0.log")
    assert kept.endswith(b"the end\n") and 1000 <= len(kept) <= 2000


def test_without_redis_the_output_and_the_exit_code_are_unchanged(start, own_redis):
    own_redis.kill()
    actor = start("actor", "print('out'); exit(64)")
    assert (actor.communicate()[0], actor.returncode) == (b"out\n", 64)
