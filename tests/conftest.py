import subprocess
from contextlib import ExitStack

import pytest

from benchmarks.local_run import ROLLCAST, LocalRun, write_job
from benchmarks.throttle import THROTTLE
from tests.helpers.system import RedisServer


@pytest.fixture
def own_redis():
    """A Redis server that no other test uses."""
    server = RedisServer()
    yield server
    server.kill()


@pytest.fixture
def throttle(tmp_path):
    """While this file exists, the toy environments are slow."""
    return tmp_path / "throttle"


@pytest.fixture
def start(tmp_path, throttle):
    """Starts `rollcast run` on a job's spec, always in the same run folder."""
    with ExitStack() as stack:

        def start(spec, *arguments, fault=None, throttled=False, env=None, out=tmp_path / "run"):
            if throttled:
                throttle.touch()
            variables = {THROTTLE: str(throttle), "TOY_DIR": str(tmp_path), "TOY_FAULT": fault or "::"}
            job = write_job(tmp_path / "job.yaml", spec)
            return stack.enter_context(LocalRun(job, out, *arguments, env=variables | (env or {})))

        yield start


@pytest.fixture
def rollcast(tmp_path):
    """Runs the `rollcast` command to its end, and captures its output."""

    def rollcast(*arguments, cwd=tmp_path):
        return subprocess.run([ROLLCAST, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)

    return rollcast
