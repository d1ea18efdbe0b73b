"""Runs a sweep on this machine: a thin driver of `rollcast.sweeps`, with a `Runner` for each running trial."""

import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.launcher.debug import debug
from rollcast.launcher.launch import LaunchOptions, explain_unusable_folder, prepare
from rollcast.launcher.signals import handlers_restored, stop_on_signals
from rollcast.launcher.sweep_table import describe_sweep
from rollcast.launcher.sweep_view import SweepView
from rollcast.lifecycle.status import Phase, Status
from rollcast.local.folder import RunFolder
from rollcast.local.runner import Runner
from rollcast.local.sweep_folder import SweepFolder
from rollcast.spec.sweep import TrainingSweep
from rollcast.spec.sweep_status import SweepStatus
from rollcast.sweeps.progress import SweepProgress
from rollcast.sweeps.trial_jobs import Blame, failure_of

# Saving takes longer as the sweep grows, so within a stage it gets only this share of the time. A result that a crash
# loses is still in the trial's own folder.
_SAVING_SHARE = 0.002
# The processes of a driver that was just killed may hold a trial's folder for a moment longer.
_TRIAL_LOCK_SECONDS = 60.0


def launch_sweep(sweep: TrainingSweep, options: LaunchOptions) -> tuple[SweepStatus, Path]:
    """Runs a sweep until it ends or is interrupted, and returns its last status and its folder."""
    if sweep.spec.strategy.tpe:
        require("tpe", "optuna")
    with ExitStack() as stack:
        out = prepare(sweep.job, options, stack)
        with explain_unusable_folder(out):
            folder = stack.enter_context(closing(SweepFolder(out)))
            progress = SweepProgress(sweep, saved := folder.claim(sweep))
            folder.save_sweep(sweep)
            options.code.install(folder.path)
            print(f"{sweep.metadata.name}: {describe_sweep(sweep)}")
            resumed = f", resuming with {saved.ended:,} of its trials ended" if saved.trials else ""
            print(f"Sweep folder: {out}{resumed}", flush=True)
            view = stack.enter_context(closing(SweepView(progress, live=not options.in_process)))
            driver = SweepDriver(progress, folder, view, options)
            stop_on_signals(driver.interrupt)
            return driver.run(), out


class SweepDriver:
    """Supervises all running trials from one thread, by giving each its turn."""

    def __init__(self, progress: SweepProgress, folder: SweepFolder, view: SweepView, options: LaunchOptions) -> None:
        self._progress, self._folder, self._view, self._options = progress, folder, view, options
        self._turns: dict[int, Generator[float, None, Status]] = {}
        self._runners: dict[int, Runner] = {}
        self._interrupted, self._storage_error = False, ""
        self._saved_stage, self._save_at, self._unsaved = -1, 0.0, True

    def interrupt(self) -> None:
        """Makes every running trial save and stop. A signal handler may call this."""
        self._interrupted = True
        for runner in list(self._runners.values()):
            runner.interrupt()

    def run(self) -> SweepStatus:
        """Returns the last status, once the sweep has ended or every trial has stopped."""
        progress = self._progress
        try:
            while self._turns or not (progress.finished or self._stopping):
                while not self._stopping and progress.start_next() is not None:
                    self._unsaved = True
                # A stage's decisions are saved before its trials go past the scores that they rest on.
                if progress.stage != self._saved_stage or (self._unsaved and time.monotonic() >= self._save_at):
                    self._save()
                for index in () if self._stopping else sorted(progress.running - self._turns.keys()):
                    self._turns[index] = self._run_trial(index)
                time.sleep(min([self._take_turn(index) for index in list(self._turns)], default=0))
        finally:
            for turns in self._turns.values():
                turns.close()
        status = self._save((Phase.SUSPENDED, "Interrupted", "run it again with the same --out"))
        if self._storage_error:
            raise UnfixableError(
                f"the sweep has stopped, and can be resumed with the same --out: {self._storage_error}"
            )
        return status

    @property
    def _stopping(self) -> bool:
        return self._interrupted or self._options.callback.stopped

    def _take_turn(self, index: int) -> float:
        """Returns the seconds until this trial wants its next turn."""
        try:
            return next(self._turns[index])
        except StopIteration as end:
            del self._turns[index]
            if end.value.finished and (failure := failure_of(end.value)) and failure.blame is Blame.STORAGE:
                self._storage_error = failure.message  # Every other trial would fail too, through no fault of its own.
                self.interrupt()
            elif end.value.finished:
                self._progress.record(index, end.value)
                self._view.trial_ended(index)
                self._unsaved = True
            else:
                self._interrupted = True
            return 0

    def _run_trial(self, index: int) -> Generator[float, None, Status]:
        trial, options = self._progress.trials[index], self._options
        job = self._progress.job_of(index, lambda name: str(self._folder.trial(name)))
        with closing(RunFolder(self._folder.trial(trial.name))) as folder:
            resumed, workdir = folder.claim(job, _TRIAL_LOCK_SECONDS), options.code.install(folder.path)
            deliver_rows = options.callback.follow(folder.path, resumed or trial.steps, trial.name)
            if options.in_process:
                with handlers_restored():
                    return debug(job, workdir, folder, lambda: deliver_rows() or self._interrupted)
            runner = self._runners[index] = Runner(job, workdir, folder, self._view.of_trial(index), options.redis)
            if self._stopping:
                runner.interrupt()
            yield from runner.ticks(deliver_rows)
            return self._runners.pop(index).status

    def _save(self, waiting: tuple[Phase, str, str] | None = None) -> SweepStatus:
        start = time.process_time()
        self._folder.save(self._progress, status := self._progress.status(time.time(), waiting))
        self._saved_stage, self._unsaved = self._progress.stage, False
        self._save_at = time.monotonic() + (time.process_time() - start) / _SAVING_SHARE
        return status
