import json
import os
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rollcast import Proxy
from tests.helpers.system import RedisServer, wait_until

PEER = Path(__file__).with_name("peer.py")


class PeerProcess:
    def __init__(self, name, arguments, env, prefix):
        self.name = name
        self.lines = []
        self.process = subprocess.Popen(
            [*prefix, sys.executable, PEER, json.dumps(arguments)],
            env=os.environ | {"COMPONENT_NAME": name} | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.pid = self.process.pid
        threading.Thread(target=lambda: self.lines.extend(map(json.loads, self.process.stdout)), daemon=True).start()
        self.log = []
        self._log_reader = threading.Thread(target=lambda: self.log.extend(self.process.stderr), daemon=True)
        self._log_reader.start()

    @property
    def received(self):
        return [line for line in self.lines if line != "joined"]

    def joined(self):
        wait_until(lambda: "joined" in self.lines, f"{self.name} to join")
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def outcome(self):
        """Its exit code and its lines on stderr."""
        code = self.process.wait(60)
        self._log_reader.join()
        return code, "".join(self.log).splitlines()

    def logged(self, text):
        """Waits for a line on stderr that contains `text`, and returns it."""
        return wait_until(lambda: next((line for line in self.log if text in line), None), f"{self.name} to log {text}")


class Group:
    """Members of one group: proxies in this process, and peers in their own."""

    def __init__(self, url):
        self.name, self.url = f"group-{uuid.uuid4().hex[:8]}", url
        self._proxies, self._processes = [], []
        self.pool = ThreadPoolExecutor(32)

    def proxy(self, kind, expected, **arguments):
        arguments = {"redis_address": self.url, "timeout": 60, **arguments}
        self._proxies.append(proxy := Proxy(self.name, kind, expected, **arguments))
        return proxy

    def master_and_workers(self, workers, **arguments):
        """A master and its workers, all in this process."""
        joining = [self.pool.submit(self.proxy, "worker", {"master": 1}, **arguments) for _ in range(workers)]
        master = self.proxy("master", {"worker": workers}, **arguments)
        by_name = {future.result().component_name: future.result() for future in joining}
        return master, [by_name[name] for name in master.get_peers()]

    def serve(self, proxy, answer):
        """Replies to every message with `answer(message)`, until the proxy closes."""
        return self.pool.submit(lambda: [proxy.reply(message, payload=answer(message)) for message in proxy.receive()])

    def spawn(self, name, *, env=None, prefix=(), **arguments):
        defaults = {"group_name": self.name, "component_type": "worker", "expected_peers": {"master": 1}}
        arguments = {**defaults, "redis_address": self.url, "enable_rejoin": True, **arguments}
        self._processes.append(process := PeerProcess(name, arguments, env or {}, prefix))
        return process

    def close(self):
        for process in self._processes:
            process.kill()
        for proxy in self._proxies:
            proxy.close()
        self.pool.shutdown()


@pytest.fixture(scope="session")
def shared_redis():
    server = RedisServer()
    yield server
    server.kill()


@pytest.fixture
def new_group():
    groups = []
    yield lambda url: groups.append(Group(url)) or groups[-1]
    for group in groups:
        group.close()


@pytest.fixture
def group(new_group, shared_redis):
    return new_group(shared_redis.url)


@pytest.fixture(params=["redis", "embedded"])
def registry_url(request, tmp_path):
    return request.getfixturevalue("shared_redis").url if request.param == "redis" else (tmp_path / "a b").as_uri()
