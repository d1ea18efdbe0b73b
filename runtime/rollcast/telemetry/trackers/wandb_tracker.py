"""The tracker for Weights & Biases."""

import os
import shutil
from pathlib import Path

import wandb

from rollcast.storage import filenames
from rollcast.telemetry.trackers.base import EVALUATION_STEP, TRAINING_STEP, Outcome, Point, TrackedRun

_START_SECONDS = 20


class WandbTracker:
    """Implements `Tracker`. Evaluations arrive late, so the charts use our steps and not W&B's own counter."""

    def __init__(self, run: TrackedRun) -> None:
        mode = run.options.get("mode") or os.environ.get("WANDB_MODE") or "online"
        if mode == "offline":  # An offline run cannot be resumed, so it is written again from its first step.
            for earlier in Path(run.folder, filenames.WANDB).glob(f"offline-run-*-{run.id}"):
                shutil.rmtree(earlier)
        # W&B would otherwise describe this process, which is not the one that trains.
        settings = wandb.Settings(
            console="off", silent=True, x_disable_stats=True, x_disable_meta=True, init_timeout=_START_SECONDS
        )
        self._run = wandb.init(
            entity=run.options.get("entity"),
            project=run.options["project"],
            dir=run.folder,
            id=run.id,
            name=run.name,
            mode=mode,  # type: ignore[arg-type]
            resume=None if mode == "offline" else "allow",
            reinit="finish_previous",
            settings=settings,
        )
        self._run.config.update(run.settings, allow_val_change=True)  # type: ignore[no-untyped-call]
        self._run.define_metric("*", step_metric=TRAINING_STEP, step_sync=False)
        self._run.define_metric("eval*", step_metric=EVALUATION_STEP, step_sync=False)
        summary = dict(self._run.summary) if self._run.resumed else {}
        self.last_steps = {name: int(summary[name]) for name in (TRAINING_STEP, EVALUATION_STEP) if name in summary}

    def log(self, points: list[Point]) -> None:
        for point in points:
            self._run.log(point)

    def finish(self, outcome: Outcome, policy: Path | None) -> None:
        if policy:
            self._run.save(shutil.copy(policy, self._run.dir), base_path=self._run.dir, policy="now")
        self._run.finish(exit_code=int(outcome == "failed"))
