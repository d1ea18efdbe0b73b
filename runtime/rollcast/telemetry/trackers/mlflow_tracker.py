"""The tracker for MLflow."""

import json
import os
import re
import time
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from rollcast.telemetry.trackers.base import EVALUATION_STEP, TRAINING_STEP, Outcome, Point, TrackedRun

_ID_TAG = "rollcast.run"
_STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
# These are MLflow's limits for one request, one name and one value.
_MAX_METRICS, _MAX_PARAMS, _MAX_NAME, _MAX_VALUE = 1000, 100, 240, 5000


class MLflowTracker:
    """Implements `Tracker`. It finds its run again by a tag, because the server chooses the run's id."""

    def __init__(self, run: TrackedRun) -> None:
        if not (uri := run.options.get("uri") or os.environ.get("MLFLOW_TRACKING_URI")):
            raise ValueError("neither spec.tracking.mlflow.uri nor the variable MLFLOW_TRACKING_URI is set")
        self._client = client = MlflowClient(uri)
        experiment = self._experiment(run.options["experiment"])
        found = client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{run.id}'", max_results=1)
        own = found[0] if found else client.create_run(experiment, tags={_ID_TAG: run.id}, run_name=run.name)
        self._id = own.info.run_id
        client.update_run(self._id, status="RUNNING")
        steps = (TRAINING_STEP, EVALUATION_STEP)
        self.last_steps = {name: int(own.data.metrics[name]) for name in steps if name in own.data.metrics}
        self._log_settings(run, own.data.params)

    def log(self, points: list[Point]) -> None:
        batch: list[Metric] = []
        for point in points:
            step, now = int(point.get(TRAINING_STEP) or point[EVALUATION_STEP]), int(time.time() * 1000)
            metrics = [Metric(_valid_name(name), value, now, step) for name, value in point.items()][:_MAX_METRICS]
            if len(batch) + len(metrics) > _MAX_METRICS:
                self._client.log_batch(self._id, batch)
                batch = []
            batch += metrics
        self._client.log_batch(self._id, batch)

    def finish(self, outcome: Outcome, policy: Path | None) -> None:
        if policy:
            self._client.log_artifact(self._id, str(policy))
        self._client.set_terminated(self._id, _STATUSES[outcome])

    def _experiment(self, name: str) -> str:
        if experiment := self._client.get_experiment_by_name(name):
            return str(experiment.experiment_id)
        try:
            return self._client.create_experiment(name)
        except MlflowException:  # Another trial of the same sweep may have been quicker.
            if experiment := self._client.get_experiment_by_name(name):
                return str(experiment.experiment_id)
            raise

    def _log_settings(self, run: TrackedRun, logged: dict[str, str]) -> None:
        """MLflow never changes a parameter, so the new value of one that a resume has changed becomes a tag."""
        texts = {path: value if isinstance(value, str) else json.dumps(value) for path, value in run.settings.items()}
        settings = [(_valid_name(path), text[:_MAX_VALUE]) for path, text in texts.items()]
        for start in range(0, len(settings), _MAX_PARAMS):
            part = settings[start : start + _MAX_PARAMS]
            params = [Param(name, text) for name, text in part if name not in logged]
            tags = [RunTag(f"changed.{name}", text) for name, text in part if logged.get(name, text) != text]
            self._client.log_batch(self._id, params=params, tags=tags)


def _valid_name(name: str) -> str:
    """MLflow refuses most punctuation in a name, and any name that is not a plain relative path."""
    parts = re.sub(r"[^-\w. /]", "_", name[:_MAX_NAME]).split("/")
    return "/".join(re.sub(r"^\.|^$", "_", part) for part in parts)
