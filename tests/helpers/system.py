"""Helpers that find programs, wait for conditions, and run a real Redis."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import redis

from tests.helpers.ports import free_port

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    """Skips the test for something that the machine lacks. With CI set it fails instead, so that CI skips nothing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    """The path of a program that a test needs. Without it the test is skipped, except in CI."""
    path = shutil.which(name)
    if path is None:
        unavailable(f"{name} is not on PATH; `make test` installs it")
    return path


def wait_until(condition, what, timeout=60):
    """Polls `condition()` and returns its first truthy value. `what` names it in the error after a timeout."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(0.02)
    return value


class RedisServer:
    """A redis-server on loopback that can be killed and started again, empty, on the same port."""

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        command = [program("redis-server"), "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(self._answers, "redis-server")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
