"""How the operator scales, against a real API server with no nodes: `python -m benchmarks.operator_scale`.

It needs the programs that `scripts/tools test` sets up, and Linux. It exits 1 if a target is missed.
"""

import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import redis

from rollcast.lifecycle.reports import Report, encode_report, report_key
from tests.cluster.client import ROOT, Client, custom_program_spec, training_job
from tests.cluster.control_plane import ControlPlane, Operator
from tests.helpers.ports import free_port

RELEASE = "rollcast"
REPEATS = 3
FAILURES = 30
TRAINING_SECONDS = 30
"""Shorter than the chart's resyncSeconds, at which each job's pods are listed whether it trains or not."""
IDLE_SECONDS = 130
"""Longer than the chart's resyncSeconds, so every job is looked at again."""

_ENDED = {"name": "rollcast", "image": "", "imageID": "", "ready": False, "restartCount": 0}
_RUNNING = {"phase": "Running", "containerStatuses": [_ENDED | {"state": {"running": {}}}]}
_TRAINING = {"env": {"id": "CartPole-v1"}, "steps": 10**9, "algorithm": {"ppo": {}}}
_FAILED = {"phase": "Failed", "containerStatuses": [_ENDED | {"state": {"terminated": {"exitCode": 1}}}]}


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    requests: int
    megabytes: float


class Bench:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._client = Client(plane.kubeconfig, "default")
        self._operator = Operator(plane, RELEASE)
        _until(lambda: self._operator.fetch("/readyz")[0] == 200 and self._operator.is_leader())
        _until(lambda: self._client.get("serviceaccounts", "default"))

    def create(self, jobs: int, actors: int) -> Cost:
        """The time from the first job's submission to the last pod. The rest also counts the settling after that."""
        documents = [training_job(f"job{number}", custom_program_spec(actors, storage={})) for number in range(jobs)]
        cpu, requests, began = self._cpu(), len(self._requests()), time.monotonic()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda document: self._client.create("trainingjobs", document), documents))
        _until(lambda: self._client.count("pods") == jobs * (actors + 2), pause=0.1)
        seconds = time.monotonic() - began
        passes = None
        while passes != (passes := self._operator.metric("rollcast_operator_reconcile_seconds_count")):
            time.sleep(2)
        return Cost(seconds, self._cpu() - cpu, len(self._requests()) - requests, self.megabytes())

    def replacement_seconds(self, components: list[str]) -> list[float]:
        """From each pod's failure to its successor's existence."""

        def replace(component: str) -> float:
            time.sleep(0.5)
            began = time.monotonic()
            self._client.patch("pods", f"{component}-1/status", {"status": _FAILED})
            _until(lambda: self._client.get("pods", f"{component}-2"), pause=0.01)
            return time.monotonic() - began

        return [replace(component) for component in components]

    def idle(self) -> tuple[int, float]:
        """The writes, and the share of a core."""
        before, cpu = len(self._requests()), self._cpu()
        time.sleep(IDLE_SECONDS)
        verbs = self._requests()[before:]
        return sum(verb not in ("get", "list") for verb in verbs), (self._cpu() - cpu) / IDLE_SECONDS

    def train(self, jobs: int) -> tuple[int, int, float]:
        """Plays jobs that train, by writing their reports. Returns the lists, status writes and share of a core."""
        port, steps = free_port(), count(1)
        self._plane.spawn("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
        with redis.Redis.from_url(url := f"redis://127.0.0.1:{port}") as server:
            self._client.create("secrets", {"metadata": {"name": "redis"}, "stringData": {"url": url}})
            spec = {"training": _TRAINING, "actor": {"replicas": 3}, "redis": {"urlSecret": {"name": "redis"}}}
            created = [
                self._client.create("trainingjobs", training_job(f"job{n}", spec))["metadata"] for n in range(jobs)
            ]
            _until(lambda: self._client.count("pods") == jobs * 4)
            for pod in self._client.find("pods"):
                self._client.patch("pods", f"{pod}/status", {"status": _RUNNING})

            def report_for(seconds: int) -> None:
                for _ in range(seconds):
                    report = encode_report(Report(incarnation=1, started=True, steps=next(steps)))
                    server.mset({report_key(f"{meta['name']}-{meta['uid'][:8]}"): report for meta in created})
                    time.sleep(1)

            while self._operator.metric("rollcast_operator_jobs", phase="Running") != jobs:
                report_for(1)
            report_for(10)
            before, cpu, began = len(self._requests()), self._cpu(), time.monotonic()
            report_for(TRAINING_SECONDS)
            core, verbs = (self._cpu() - cpu) / (time.monotonic() - began), self._requests()[before:]
            return verbs.count("list"), verbs.count("update"), core

    def megabytes(self) -> float:
        """The most that the operator has had resident."""
        status = Path(f"/proc/{self._operator.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6

    def _cpu(self) -> float:
        return self._operator.metric("process_cpu_seconds_total") or 0.0

    def _requests(self) -> list[str]:
        """Without renewals of the Lease and of the watches, which go by the clock."""
        records = self._plane.requests(RELEASE)
        return [r["verb"] for r in records if r["objectRef"]["resource"] != "leases" and r["verb"] != "watch"]


@contextmanager
def _fresh() -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder:
        plane = ControlPlane(Path(folder))
        try:
            plane.start()
            plane.install(RELEASE, {})
            plane.start_controllers()
            yield Bench(plane)
        finally:
            plane.stop()


def _until(condition: Callable[[], object], pause: float = 0.2) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("no result within ten minutes")
        time.sleep(pause)


def _figures() -> Iterator[tuple[str, float, float | None]]:
    """Each with its target, if it has one."""
    costs: dict[int, list[Cost]] = {20: [], 200: []}
    for jobs in [*costs] * REPEATS:
        with _fresh() as bench:
            costs[jobs].append(bench.create(jobs, actors=3))
    for name, target in (("seconds", 60), ("cpu_seconds", None), ("requests", None), ("megabytes", None)):
        few, many = (statistics.median(getattr(cost, name) for cost in runs) for runs in costs.values())
        yield f"creating 20 jobs of 5 pods: {name}", few, None
        yield "  200 jobs", many, target
        yield "  ratio", many / few, 10
    with _fresh() as bench:
        yield "200 jobs of 5 pods: seconds to create", bench.create(jobs=200, actors=3).seconds, 60
        writes, core = bench.idle()
        yield f"  writes in {IDLE_SECONDS} idle seconds, the Lease's aside", writes, 0
        yield "  percent of a core while idle", 100 * core, None
        times = bench.replacement_seconds([f"job{number}-actor-0" for number in range(FAILURES)])
        yield "  seconds to replace a failed pod, median", statistics.median(times), 1
        yield "  seconds to replace a failed pod, worst", max(times), None
        yield "  peak megabytes", bench.megabytes(), 250
    with _fresh() as bench:
        lists, writes, core = bench.train(jobs=200)
        yield f"200 training jobs: lists in {TRAINING_SECONDS} seconds", lists, 0
        yield "  status writes", writes, None
        yield "  percent of a core", 100 * core, None
        yield "  peak megabytes", bench.megabytes(), 250
    with _fresh() as bench:
        yield "1 job of 500 actors: seconds to create", bench.create(jobs=1, actors=500).seconds, 30
        times = bench.replacement_seconds([f"job0-actor-{number}" for number in range(FAILURES)])
        yield "  seconds to replace a failed pod, median", statistics.median(times), 1
        yield "  peak megabytes", bench.megabytes(), 250


def main() -> None:
    os.environ["PATH"] = f"{ROOT / '.tools/bin'}:{os.environ['PATH']}"
    missed = False
    for what, value, target in _figures():
        verdict = "" if target is None else f"target {target:g}" + (": MISSED" if value > target else "")
        missed |= target is not None and value > target
        print(f"{what:<55} {value:9.2f}  {verdict}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
