"""`rollcast run` as a user starts it, with what a benchmark or a test needs to watch it and disturb it."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from prometheus_client.parser import text_string_to_metric_families

ROLLCAST = str(Path(sys.executable).with_name("rollcast"))
PATIENCE_SECONDS = 180

T = TypeVar("T")


class HangError(AssertionError):
    """The run did not do what was waited for."""


def write_job(path: Path, spec: Mapping[str, Any]) -> Path:
    job = {"apiVersion": "rollcast.dev/v1alpha1", "kind": "TrainingJob", "metadata": {"name": "job"}, "spec": spec}
    path.write_text(json.dumps(job))
    return path


class LocalRun:
    """A `rollcast run` process and its run folder. Components go by their short names, such as "learner-0"."""

    def __init__(
        self, job: Path, out: Path, *arguments: str, env: Mapping[str, str] | None = None, prefix: Sequence[str] = ()
    ) -> None:
        self.out = out
        self._output = job.with_name(f"output-{time.monotonic_ns()}.txt")
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                [*prefix, ROLLCAST, "run", str(job), "--out", str(out), *arguments],
                env={**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent), **(env or {})},
                stdout=output,
                stderr=output,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    @property
    def output(self) -> str:
        return self._output.read_text()

    @property
    def status(self) -> dict[str, Any]:
        path = self.out / "status.json"
        return dict(json.loads(path.read_text())) if path.exists() else {"progress": {"steps": 0}, "components": {}}

    @property
    def steps(self) -> int:
        return int(self.status["progress"]["steps"])

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.out / "metrics.jsonl").read_text().splitlines()]

    @property
    def policy(self) -> bytes:
        return (self.out / "policy.safetensors").read_bytes()

    @property
    def checkpoints(self) -> list[Path]:
        return sorted(self.out.glob("checkpoints/*.safetensors"))

    @property
    def resumed_at(self) -> list[int]:
        return [int(step) for step in re.findall(r"resuming from the checkpoint at step (\d+)", self.log("learner-0"))]

    def log(self, component: str) -> str:
        path = self.out / "logs" / f"job-{component}.log"
        return path.read_text() if path.exists() else ""

    def record(self, component: str) -> dict[str, Any]:
        return dict(self.status["components"].get(f"job-{component}", {}))

    def pid(self, component: str) -> int:
        return int(self.wait(lambda: self.record(component).get("pid"), f"{component} to run"))

    def redis_pid(self) -> int:
        return int(re.findall(r"pid=(\d+)", (self.out / "logs" / "redis.log").read_text())[-1])

    def metrics(self, component: str) -> dict[str, float]:
        """Scrapes a component's Prometheus metrics. A key is the name and the label values, joined by ":"."""
        url = self.wait(lambda: re.findall(r"metrics at (\S+)", self.log(component)), f"{component} to start")[-1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
            families = text_string_to_metric_families(response.read().decode())
        return {":".join([s.name, *s.labels.values()]): s.value for family in families for s in family.samples}

    def scale(self, actors: int) -> None:
        subprocess.run([ROLLCAST, "scale", str(self.out), "--actors", str(actors)], check=True, capture_output=True)

    def wait(self, condition: Callable[[], T | None], what: str, *, pause: float = 0.02) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            ended = self.process.poll() is not None
            if value := condition():
                return value
            if ended or time.monotonic() > deadline:
                raise HangError(f"the run {'ended' if ended else 'hung'} before {what}:\n{self.output}")
            time.sleep(pause)

    def advance(self) -> None:
        """Waits until it has learned from more steps than it has now."""
        steps = self.steps
        self.wait(lambda: self.steps > steps, f"a step after {steps}")

    def finish(self) -> int:
        self.wait(lambda: self.process.poll() is not None, "its end")
        return self.process.returncode
