"""`--debug`: the learner does the actors' work itself, so that a debugger sees the environment."""

from collections import deque
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from rollcast.algorithms.seat import Seat
from rollcast.envs.factory import describe_env, import_from_working_directory
from rollcast.envs.shards import ShardConfig
from rollcast.lifecycle.reports import Report
from rollcast.spec.job import TrainingJob
from rollcast.spec.training import Training
from rollcast.training.course import Course
from rollcast.training.crew import Finished, task_of
from rollcast.training.distribution import Distribution
from rollcast.training.leading import Followers
from rollcast.training.orders import Collect, Evaluate, Result
from rollcast.training.seating import prepare_torch
from rollcast.training.workbench import Timesheet, Workbench


class InlineCrew:
    actors, evaluators, shortfall = 1, 0, None

    def __init__(self, training: Training, layout: ShardConfig) -> None:
        self.distribution = Distribution(training)
        self.setbacks: deque[tuple[int, str]] = deque()
        self._bench = Workbench(layout, Timesheet(), lambda: None, _never_asked)
        self._work: deque[Collect | Evaluate] = deque()
        self._built: set[int] = set()

    def submit(self, work: Iterable[Collect | Evaluate]) -> None:
        for one in work:
            self._work.append(replace(one, policy=self.distribution.policy) if isinstance(one, Collect) else one)

    def poll(self, timeout: float) -> Finished | None:
        if not self._work:
            return None
        work = self._work.popleft()
        if isinstance(work, Collect):
            work = replace(work, carry=None) if work.shard in self._built else work
            self._built.add(work.shard)
        assert work.policy
        value, inexact = self._bench.carry_out(work)
        return Finished(task_of(work), "the learner", Result(0, value, {}, inexact), work.policy.updates)

    def offer(self, idle: Iterable[int]) -> list[int]:
        return list(idle)

    def rebalance(self) -> None:
        """There is nobody else."""

    def serve(self) -> None:
        """Nobody waits for inference."""

    def close(self) -> None:
        self._bench.close()


def run_inline(job: TrainingJob, folder: Path, group: str, report: Report) -> int:
    """Returns the learner's exit code. The environment's errors pass through."""
    assert job.spec.training
    seat = Seat(prepare_torch(job.spec.training))
    with closing(Course(job, folder, group, report, seat)) as course:
        import_from_working_directory()
        with closing(InlineCrew(job.spec.training, course.layout)) as crew:
            return course.run(crew, Followers(), describe_env(course.layout.env), lambda _: None)


def _never_asked(*_: object) -> NoReturn:
    raise AssertionError("every order here has its policy")
