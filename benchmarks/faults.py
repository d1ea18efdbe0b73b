"""Injects faults into a local run. Each function returns once the run has noticed its fault."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

from benchmarks.local_run import LocalRun


def kill(run: LocalRun, component: str) -> None:
    pid = run.pid(component)
    os.kill(pid, signal.SIGKILL)
    run.wait(lambda: run.record(component).get("pid") not in (None, pid), f"the restart of {component}")


def kill_actor(run: LocalRun, random: Random) -> None:
    kill(run, _an_actor(run, random))


def kill_learner(run: LocalRun, _: Random) -> None:
    resumes = len(run.resumed_at)
    kill(run, "learner-0")
    run.wait(lambda: len(run.resumed_at) > resumes, "the learner to resume from a checkpoint")


def kill_learner_in_checkpoint(run: LocalRun, random: Random) -> None:
    pid, [staging] = run.pid("learner-0"), run.out.glob(".staging/*")
    draft = staging / "draft"

    def caught() -> bool:
        if not any(draft.exists() for _ in range(200)):
            return False
        os.kill(pid, signal.SIGSTOP)
        run.wait(lambda: _state(pid) == "T", "the learner to stop", pause=0)
        with suppress(FileNotFoundError):
            if b"algorithm/" in draft.read_bytes():
                return True
        os.kill(pid, signal.SIGCONT)
        return False

    run.wait(caught, "a checkpoint that is not yet in place", pause=0)
    kill_learner(run, random)


def kill_redis(run: LocalRun, _: Random) -> None:
    pid = run.redis_pid()
    os.kill(pid, signal.SIGKILL)
    run.wait(lambda: run.redis_pid() != pid, "the restart of Redis")


def freeze_actor(run: LocalRun, random: Random) -> None:
    actor = _an_actor(run, random)
    pid, lost = run.pid(actor), run.log("learner-0").count(f"{actor} was lost")
    os.kill(pid, signal.SIGSTOP)
    run.wait(lambda: run.log("learner-0").count(f"{actor} was lost") > lost, f"the loss of {actor}")
    os.kill(pid, signal.SIGCONT)


def scale_up(run: LocalRun, random: Random) -> None:
    run.scale(len(_actors(run)) + random.randint(1, 2))


def scale_down(run: LocalRun, random: Random) -> None:
    run.scale(random.randint(1, len(_actors(run)) - 1))


FAULTS: list[Callable[[LocalRun, Random], None]] = [
    kill_actor,
    kill_learner,
    kill_learner_in_checkpoint,
    kill_redis,
    freeze_actor,
    scale_up,
    scale_down,
]


def _actors(run: LocalRun) -> list[str]:
    records = run.status["components"]
    return [name.removeprefix("job-") for name in records if "-actor-" in name and records[name]["state"] != "Stopped"]


def _an_actor(run: LocalRun, random: Random) -> str:
    """Returns a random actor among those that the learner is working with."""
    actors = _actors(run)
    run.wait(lambda: run.metrics("learner-0").get("rollcast_live_peers:actor") == len(actors), "every actor to join")
    return random.choice(actors)


def _state(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
