"""A tracker's process. It writes a line to standard output at each attempt: the error, or nothing if it connected."""

import os
import signal
import sys
import threading
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TextIO

import msgspec

from rollcast.imports import find_callable
from rollcast.lifecycle.exit_codes import STOP_SIGNALS
from rollcast.storage import filenames
from rollcast.telemetry.metrics_file import Row, RowReader, opponent_metrics
from rollcast.telemetry.tensorboard_events import scalars
from rollcast.telemetry.trackers.base import EVALUATION_STEP, TRAINING_STEP, Point, TrackedRun, Tracker

_TRACKERS = {"mlflow": "mlflow_tracker:MLflowTracker", "wandb": "wandb_tracker:WandbTracker"}
# The libraries' own usage reports are off. We do the retrying, so that a server that is down is noticed.
_DEFAULT_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "WANDB_ERROR_REPORTING": "false",
}
_SEND_SECONDS, _RETRY_SECONDS = 1.0, 5.0


def main() -> None:
    for number in STOP_SIGNALS:  # They reach the learner too, which then says how the run has ended.
        signal.signal(number, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for name, value in _DEFAULT_VARIABLES.items():
        os.environ.setdefault(name, value)
    run, outcome = msgspec.json.decode(sys.stdin.readline(), type=TrackedRun), Future[Any]()
    threading.Thread(target=_listen, args=(outcome,), daemon=True).start()
    while True:
        last_attempt = outcome.done()
        try:
            _send(run, outcome, answers)
            os._exit(0)
        except Exception as error:
            print(" ".join(f"{type(error).__name__}: {error}".split())[:300], file=answers)
        if last_attempt:
            os._exit(1)
        wait([outcome], _RETRY_SECONDS)


def _listen(outcome: Future[Any]) -> None:
    for line in sys.stdin:
        outcome.set_result(line.strip())
    os._exit(1)  # The learner has died. Its successor starts another process, and two would send a step twice.


def _send(run: TrackedRun, outcome: Future[Any], answers: TextIO) -> None:
    tracker: Tracker = find_callable(f"{__package__}.{_TRACKERS[run.tracker]}")(run)
    print(file=answers)
    rows = RowReader(Path(run.folder, filenames.METRICS), tracker.last_steps.get(TRAINING_STEP, -1))
    evaluations = RowReader(Path(run.folder, filenames.EVALUATIONS), tracker.last_steps.get(EVALUATION_STEP, -1))
    while True:
        ended = outcome.done()
        if points := [*map(_training_point, rows.new_rows()), *map(_evaluation_point, evaluations.new_rows())]:
            tracker.log(points)
        if ended:
            finished = outcome.result() == "finished"
            tracker.finish(outcome.result(), Path(run.folder, filenames.POLICY) if finished else None)
            return
        wait([outcome], _SEND_SECONDS)


def _training_point(row: Row) -> Point:
    return {TRAINING_STEP: row["steps"], **dict(scalars(row | {"evalReturn": None, EVALUATION_STEP: None}))}


def _evaluation_point(row: Row) -> Point:
    values = {"evalReturn": row.get("meanReturn"), "evalStdReturn": row.get("stdReturn")}
    return {EVALUATION_STEP: row["steps"], **dict(scalars(values | opponent_metrics(row)))}


if __name__ == "__main__":
    main()
