"""The listeners in a job's pods, on a pod's IPv6 address. Messaging and the operator have tests of their own."""

import os
import subprocess
import sys
import urllib.request
from contextlib import suppress

import redis

from rollcast.lifecycle import variables
from rollcast_operator.manifests.dependencies import dependencies
from tests.helpers.ports import free_port
from tests.helpers.system import program, wait_until
from tests.operator.builders import TRAINING, settings, stored_job

SERVE = "from rollcast.telemetry.prometheus import PrometheusExporter as P; P().serve(); print(flush=True); input()"


def test_a_jobs_redis_answers(tmp_path):
    secret = dependencies(stored_job({"training": TRAINING}), settings(), password="word", token="token")[0]
    (tmp_path / "redis.conf").write_text(secret["stringData"]["redis.conf"])
    port = free_port()

    def answers():
        with suppress(redis.ConnectionError):
            return redis.Redis("::1", port, password="word").ping()

    with subprocess.Popen([program("redis-server"), "redis.conf", "--port", str(port)], cwd=tmp_path) as server:
        try:
            assert wait_until(answers, "Redis")
        finally:
            server.kill()


def test_a_components_metrics_answer():
    port = free_port()
    env = os.environ | {variables.HOST: "::1", variables.METRICS_PORT: str(port)}
    with subprocess.Popen(
        [sys.executable, "-c", SERVE], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://[::1]:{port}/metrics") as page:
            assert b"process_cpu_seconds_total" in page.read()
        process.communicate(b"\n")
