"""What passes between the operator and a job's Redis, and what happens when that Redis misbehaves."""

import base64
import socket
import subprocess

import pytest
import redis

from rollcast.lifecycle.reports import Report, Timing, decode_exit_records, encode_report, exit_records_key, report_key
from tests.cluster.client import custom_program_spec
from tests.cluster.namespace import TRAINING
from tests.cluster.pod_statuses import exited, running, set_pod_status
from tests.helpers.ports import free_port
from tests.helpers.system import program, wait_until

pytestmark = pytest.mark.usefixtures("operator")


def submit(namespace, url, name="job"):
    """Returns the job's group."""
    namespace.create("secrets", {"metadata": {"name": name}, "stringData": {"url": url}})
    job = namespace.submit(TRAINING | {"redis": {"urlSecret": {"name": name}}}, name)
    namespace.wait_pods("learner-0-1", "actor-0-1", "actor-1-1", name=name)
    return f"{name}-{job['metadata']['uid'][:8]}"


def test_the_operator_reads_reports_and_writes_exit_records(namespace, own_redis):
    group = submit(namespace, own_redis.url)
    assert namespace.find("services") == {}
    report = Report(incarnation=1, started=True, steps=256, mean_return=21.123456789, warnings=["disk is slow"])
    own_redis.client.set(report_key(group), encode_report(report))
    progress = namespace.wait_status(phase="Running")["progress"]
    assert (progress["steps"], progress["meanReturn"]) == (256, 21.1235)
    assert namespace.until(lambda: namespace.events("JobWarning"), "an Event") == ["disk is slow"]

    set_pod_status(namespace, "job-actor-0-1", exited(64))
    for _ in ("before Redis restarts empty", "and after"):
        records = wait_until(
            lambda: decode_exit_records(own_redis.client.get(exit_records_key(group))), "the exit records"
        )
        assert records["job-actor-0"].final
        assert own_redis.client.ttl(exit_records_key(group)) > 0
        own_redis.kill()
        own_redis.start()


def test_progress_alone_lists_nothing(control_plane, namespace, own_redis):
    group = submit(namespace, own_redis.url)

    def lists_after(steps):
        own_redis.client.set(report_key(group), encode_report(Report(incarnation=1, started=True, steps=steps)))
        namespace.until(lambda: namespace.status()["progress"]["steps"] == steps, "the progress")
        requests = control_plane.requests("rollcast")
        return sum(r["verb"] == "list" and r["objectRef"].get("namespace") == namespace.namespace for r in requests)

    counts = [lists_after(steps) for steps in range(1, 6)]
    assert counts[2] == counts[-1] > 0  # The first passes may still follow the creation of the pods.


def test_the_learners_timing_scales_the_actors(namespace, own_redis):
    group = submit(namespace, own_redis.url)
    namespace.change({"actor": {"autoscale": {"max": 16}}})
    timing = Timing(actors=2, round_seconds=2.1, waiting_seconds=2, rollout_seconds=1)
    own_redis.client.set(report_key(group), encode_report(Report(incarnation=1, started=True, timing=timing)))
    namespace.wait_pods("learner-0-1", *(f"actor-{index}-1" for index in range(4)))
    assert namespace.until(lambda: namespace.events("Scaled"), "an Event") == ["from 2 to 4 actors"]
    assert namespace.condition("UpToDate")["status"] == "True"
    namespace.kubectl("scale", "trainingjob/job", "--replicas=7")
    [warning] = namespace.until(lambda: namespace.events("JobWarning"), "a warning")
    assert warning.startswith("actor.replicas=7 has no effect")


def test_ipv6_with_a_user_a_password_and_a_database(namespace, operator):
    port = free_port()
    options = ["--bind", "::1", "--port", str(port), "--save", "", "--user", "default", "off"]
    options += ["--user", "me", "on", ">pa/ss-word", "~*", "+@all"]
    url = f"redis://me:pa%2Fss-word@[::1]:{port}/3"
    with subprocess.Popen([program("redis-server"), *options], stdout=subprocess.DEVNULL) as process:
        try:
            group = submit(namespace, url)
            report = encode_report(Report(incarnation=1, started=True))
            redis.Redis.from_url(url, retry=redis.retry.Retry(redis.backoff.ConstantBackoff(1), 30)).set(
                report_key(group), report
            )
            namespace.wait_status(phase="Running")
        finally:
            process.kill()
    assert "ss-word" not in operator.log.read_text()


def test_each_job_has_its_own_secrets_and_they_are_nowhere_else(namespace, operator):
    for name in ("one", "two"):
        namespace.submit(custom_program_spec(actors=0), name)
        namespace.wait_pods("redis-1", "learner-0-1", name=name)
    words = set()
    for secret in namespace.find("secrets").values():
        data = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
        password = data["redis-url"].removeprefix("redis://:").partition("@")[0]
        assert f"requirepass {password}\n" in data["redis.conf"]
        words |= {password, data["token"]}
    assert len(words) == 4 and all(len(word) >= 32 for word in words)
    public = operator.log.read_text() + namespace.kubectl("get", "trainingjobs,pods,events,services", "-o", "json")
    assert not [word for word in words if word in public]


def test_jobs_whose_redis_never_answers_hold_up_no_other(namespace, own_redis):
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as silent:
        for number in range(20):  # More than the operator has workers.
            submit(namespace, f"redis://127.0.0.1:{silent.getsockname()[1]}", f"stuck{number}")
        group = submit(namespace, own_redis.url)
        own_redis.client.set(report_key(group), encode_report(Report(incarnation=1, started=True)))
        namespace.wait_status(phase="Running")
        set_pod_status(namespace, "stuck0-learner-0-1", running())
        status = namespace.wait_status("stuck0", reason="RedisUnreachable")
    assert status["message"] == "the operator cannot use the job's Redis: it gave no answer within 3 s"
