"""A learner's work from its start to its end, whether its crew is other processes or its own."""

import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rollcast.algorithms.seat import Seat
from rollcast.envs.shards import ShardConfig
from rollcast.envs.spec import EnvSpec, group_agents
from rollcast.errors import UnfixableError
from rollcast.lifecycle.exit_codes import STOP_SIGNALS, TERMINATED_EXIT_CODE
from rollcast.lifecycle.reports import Report
from rollcast.spec.job import TrainingJob
from rollcast.storage import filenames
from rollcast.telemetry.metrics_file import MetricsFile
from rollcast.telemetry.prometheus import MetricValues
from rollcast.training.archive import Archive
from rollcast.training.journal import Journal
from rollcast.training.leading import Followers
from rollcast.training.loop import Hands, StoppedError, Surroundings
from rollcast.training.modes import AsyncLoop, SyncLoop
from rollcast.training.resume import resume
from rollcast.training.seating import take_seat
from rollcast.training.state import TrainingState
from rollcast.training.warm_start import warm_start


class Course:
    def __init__(self, job: TrainingJob, folder: Path, group: str, report: Report, seat: Seat) -> None:
        """Takes the run folder, and resumes if it can."""
        assert job.spec.training
        self._training = training = job.spec.training
        self._report, self._seat = report, seat
        self.archive = Archive(job, folder, group, report)
        self.layout = ShardConfig(self.archive.recipe, training.seed, training.envs_per_shard, training.rollout_steps)
        self.fingerprint = take_seat(training, seat)
        self.resumed = resume(training, self.archive.fence, self.fingerprint, report, seat)
        self._figures = MetricsFile.open(self.archive.fence, self.resumed.steps if self.resumed else 0)

    def run(
        self,
        crew: Hands,
        followers: Followers,
        cast: EnvSpec,
        add_metrics: Callable[[Callable[[], MetricValues]], None],
    ) -> int:
        """Returns the exit code."""
        state, stop = self.resumed or self._first_state(cast), threading.Event()
        if not state.finished:
            followers.gather(state, self.fingerprint, self._report)
        self._report.started, self._report.note = True, ""
        journal = Journal(self._report, state, self._figures)
        surroundings = Surroundings(self.archive, crew, followers, self._report, self.fingerprint, stop.is_set)
        loop = (SyncLoop if self._training.mode == "sync" else AsyncLoop)(surroundings, state, journal)
        add_metrics(journal.readings)
        add_metrics(loop.readings)
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                signal.signal(number, lambda *_: stop.set())
        try:
            final = loop.run()
        except Exception as error:
            self.archive.draw_curve()
            with suppress(UnfixableError):
                self.archive.await_upload(hurried=lambda: True)
            if isinstance(error, StoppedError):
                return TERMINATED_EXIT_CODE
            raise
        self.archive.draw_curve()
        self.archive.write_policy(filenames.POLICY, final)
        if not self.archive.await_upload(hurried=stop.is_set):
            return TERMINATED_EXIT_CODE
        followers.dismiss()
        return 0

    def close(self) -> None:
        self._figures.close()
        self.archive.close()

    def _first_state(self, cast: EnvSpec) -> TrainingState:
        training = self._training
        policies = [(policy.name, policy.agents) for policy in training.agents.policies]
        cast = group_agents(cast, policies, share=training.agents.share)
        state = TrainingState(training, cast, self.fingerprint, self._seat)
        if training.initial_policy:
            warm_start(state, training.initial_policy)
        return state
