"""PPO on CartPole: 32 environments x 128 steps, 4 epochs, minibatches of 1,024, two 64x64 tanh networks."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.local_run import LocalRun, write_job

ENV, ENVS, STEPS, EPOCHS, MINIBATCH = "CartPole-v1", 32, 128, 4, 1024
ROUND, ROUNDS = ENVS * STEPS, 40
TRAINING: dict[str, Any] = {
    "env": {"id": ENV},
    "steps": (ROUNDS + 1) * ROUND,
    "shards": 2,
    "envsPerShard": ENVS // 2,
    "rolloutSteps": STEPS,
    "waitForAllActors": True,
    "algorithm": {"ppo": {"epochs": EPOCHS, "minibatchSize": MINIBATCH}},
}


def mlp(outputs: int) -> Any:
    from torch import nn

    return nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))


@contextmanager
def running(training: Mapping[str, Any], actors: int = 2) -> Iterator[LocalRun]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        job = write_job(Path(scratch, "job.yaml"), {"training": training, "actor": {"replicas": actors}})
        with LocalRun(job, Path(scratch, "run")) as run:
            yield run


def finished(run: LocalRun) -> LocalRun:
    """Waits for the run's end without polling, which would take time from the run."""
    if run.process.wait():
        raise RuntimeError(run.output)
    return run


def steps_per_second(training: Mapping[str, Any], actors: int = 2) -> float:
    """Returns the rate of steps from the job's first update to its last."""
    with running(training, actors) as run:
        first, *_, last = finished(run).rows
    return float((last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"]))
