"""`tracking`, with a real MLflow server on loopback and with W&B offline."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress

import pytest

from benchmarks.faults import kill
from tests.helpers.ports import free_port
from tests.helpers.reference import final_policy, walk_training
from tests.helpers.system import wait_until

pytestmark = pytest.mark.integration

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "WANDB_ERROR_REPORTING": "false"}
# There is no checkpoint after the first, so a restart repeats every step that the trackers already have.
TRAINING = walk_training(evaluation={"everySteps": 640}, checkpoint={"everySeconds": 10**6})
TRAINING["env"] = TRAINING["env"] | {"kwargs": {"length": 20}}


class MLflowServer:
    def __init__(self, folder):
        self.url, self._folder, self._process = f"http://127.0.0.1:{(port := free_port())}", folder, None
        self._options = [f"--port={port}", "--host=127.0.0.1", "--workers=1", "--backend-store-uri=sqlite:///mlflow.db"]

    def start(self):
        variables = os.environ | NO_TELEMETRY | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with (self._folder / "mlflow.log").open("ab") as log:
            command = [sys.executable, "-m", "mlflow", "server", *self._options]
            options = {"stdout": log, "stderr": log, "start_new_session": True}
            self._process = subprocess.Popen(command, cwd=self._folder, env=variables, **options)
        wait_until(lambda: self.get("health"), "the MLflow server", timeout=200)

    def kill(self):
        if self._process:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def get(self, path, body=None):
        request = urllib.request.Request(f"{self.url}/{path}", body and json.dumps(body).encode())
        request.add_header("Content-Type", "application/json")
        with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.read()
        return None

    def runs(self):
        found = self.get("api/2.0/mlflow/runs/search", {"experiment_ids": ["1"]})
        return json.loads(found or "{}").get("runs", [])

    def history(self, metric):
        paths = [f"api/2.0/mlflow/metrics/get-history?run_id={run['info']['run_id']}" for run in self.runs()]
        answers = [json.loads(self.get(f"{path}&metric_key={metric}&max_results=999")) for path in paths]
        return sorted((int(one["step"]), one["value"]) for answer in answers for one in answer.get("metrics", ()))


@pytest.fixture
def mlflow(tmp_path):
    server = MLflowServer(tmp_path)
    yield server
    server.kill()


def wandb_records(file):
    """Reads W&B's log, whose records lie in blocks of 32 KiB after a header of 7 bytes, as in LevelDB's."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = file.read_bytes(), 7, b""
    while at < len(data):
        at += (left := -at % 2**15) * (left < 7)
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pieces, at = pieces + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def test_trackers_get_each_step_once_through_an_outage_and_a_restart(start, throttle, mlflow):
    tracking = {"mlflow": {"uri": mlflow.url, "experiment": "walks"}, "wandb": {"mode": "offline"}, "runName": "it's é"}
    spec = {"training": TRAINING | {"stopAtSteps": 1280}, "tracking": tracking}
    run = start(spec, env=NO_TELEMETRY)
    assert run.finish() == 0 and "mlflow does not have all of the run" in run.output, run.output

    mlflow.start()
    spec["training"] = TRAINING | {"steps": 10**6}
    run = start(spec, throttled=True, env=NO_TELEMETRY)
    run.wait(lambda: len(mlflow.history("steps")) > 21, "new rows in MLflow", pause=0.5)
    kill(run, "learner-0")
    run.process.kill()
    throttle.unlink()
    sent = len(mlflow.history("steps")) * 64
    training = TRAINING | {"steps": sent + 640}
    run = start({"training": training, "tracking": tracking}, env=NO_TELEMETRY)
    assert run.finish() == 0 and "warning" not in run.output, run.output
    assert run.resumed_at[-1] == 1280 < sent and run.policy == final_policy(training)

    returns = [(row["steps"], row["meanReturn"]) for row in run.rows if row["meanReturn"] is not None]
    scores = [(row["steps"], row["meanReturn"]) for row in map(json.loads, (run.out / "evaluations.jsonl").open())]
    assert (mlflow.history("meanReturn"), mlflow.history("evalReturn")) == (returns, scores)
    [tracked] = mlflow.runs()
    assert (tracked["info"]["status"], tracked["info"]["run_name"]) == ("FINISHED", "it's é")
    assert {"key": "env.kwargs.length", "value": "20"} in tracked["data"]["params"]
    assert {"key": "changed.steps", "value": str(sent + 640)} in tracked["data"]["tags"]
    assert mlflow.get(f"get-artifact?run_id={tracked['info']['run_id']}&path=policy.safetensors") == run.policy

    [offline] = run.out.glob("wandb/offline-run-*")
    records = list(wandb_records(next(offline.glob("*.wandb"))))
    points = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in one.history.item} for one in records
    ]
    assert [(point["steps"], point["meanReturn"]) for point in points if "meanReturn" in point] == returns
    assert [(point["evalSteps"], point["evalReturn"]) for point in points if "evalReturn" in point] == scores
    assert ("env.kwargs.length", "20") in [(item.key, item.value_json) for one in records for item in one.config.update]
    assert (offline / "files/policy.safetensors").read_bytes() == run.policy


def test_a_tracker_that_never_answers_neither_stalls_nor_fails_the_job(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tracking = {"mlflow": {"uri": f"http://127.0.0.1:{silent.getsockname()[1]}"}}
        run = start(
            {"training": TRAINING, "tracking": tracking}, env=NO_TELEMETRY | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "1"}
        )
        assert run.finish() == 0
    assert run.policy == final_policy(TRAINING) and "mlflow does not have all of the run" in run.output
