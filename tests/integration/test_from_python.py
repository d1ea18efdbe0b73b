"""`rollcast.run` with a callback, and with the classes of a script or of a real Jupyter kernel."""

import json
import subprocess
import sys

import pytest
from jupyter_client.manager import KernelManager

import rollcast as package
from tests.helpers.reference import walk_training
from tests.helpers.system import ROOT

pytestmark = pytest.mark.integration

CELL = """
import gymnasium, numpy as np, rollcast, threading

PRIZE = 3.0

class Guess(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin = int(self.np_random.integers(2))
        return self.coin, {}

    def step(self, action):
        return 0, PRIZE * (action == self.coin), True, False, {}

def job(factory):
    training = {"env": {"factory": factory}, "steps": 2048, "rolloutSteps": 16, "evaluation": {"everySteps": 2048}}
    return {"training": training | {"algorithm": {"ppo": {"learningRate": 0.001}}}, "actor": {"replicas": 1}}
"""


@pytest.mark.parametrize("debug", [False, True])
def test_a_callback_sees_each_row_once_and_can_stop_the_run(tmp_path, throttle, monkeypatch, debug):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    spec, events = {"training": walk_training(steps=10**9, evaluation={"everySteps": 320})}, []

    def until_two_evaluations(event):
        events.append(event)
        return sum(one.kind == "evaluation" for one in events) < 2

    result = package.run(spec, tmp_path, callback=until_two_evaluations, debug=debug)
    assert (result.phase, result.message) == ("Suspended", "the callback stopped the run")
    assert [event.values for event in events if event.kind == "evaluation"] == result.evaluations()[:2]
    steps = [event.steps for event in events if event.kind == "metrics"]
    assert steps == list(range(64, steps[-1] + 1, 64)) and result.policy().steps == result.steps >= 640

    events.clear()
    end = {"steps": result.steps + 640, "evaluation.everySteps": 10**9}
    finished = package.run(spec, tmp_path, end, callback=events.append, debug=debug)
    assert [event.steps for event in events if event.kind == "metrics"] == [
        row["steps"] for row in finished.metrics()[-10:]
    ]
    assert events[-1].values == finished.evaluations()[-1]


def test_an_exception_in_the_callback_is_raised_once_the_run_has_saved(tmp_path):
    with pytest.raises(ZeroDivisionError):
        package.run({"training": walk_training(steps=10**9)}, tmp_path, callback=lambda event: 1 / 0, debug=True)
    assert package.load_policy(tmp_path).steps == 64


def test_a_scripts_own_class_trains_in_other_processes_and_can_be_evaluated_and_verified(tmp_path, rollcast):
    (tmp_path / "train.py").write_text(f"{CELL}\nprint(rollcast.run(job(Guess), 'run').eval_return)")
    done = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("\n3.0\n"), done.stderr
    (tmp_path / "train.py").unlink()
    assert json.loads(rollcast("evaluate", "run", "--json").stdout)["meanReturn"] == 3
    assert "The run matches" in rollcast("verify", "run").stdout


def test_a_notebook_trains_its_own_classes_or_is_told_what_to_do(tmp_path, monkeypatch):
    for name in ("JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    manager = KernelManager(ip="127.0.0.1")
    manager.start_kernel(cwd=str(tmp_path))
    (client := manager.blocking_client()).start_channels()

    def execute(code):
        reply = client.execute_interactive(code, timeout=200, output_hook=lambda _: None)["content"]
        return reply["evalue"] if reply["status"] == "error" else None

    try:
        client.wait_for_ready(120)
        assert execute(CELL) is None
        assert execute("assert rollcast.run(job('__main__:Guess'), 'named').eval_return == 3") is None
        assert execute("PRIZE = 5.0; assert rollcast.run(job(lambda: Guess()), 'lambda').eval_return == 5") is None
        assert "has not defined Gues" in execute("rollcast.run(job('__main__:Gues'))")
        assert execute("lock = threading.Lock()\ndef locked():\n    with lock: return Guess()") is None
        assert "put it in a module, or pass debug=True" in execute("rollcast.run(job(locked))")
        assert execute("assert rollcast.run(job(locked), 'locked', debug=True).eval_return == 5") is None
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert not (tmp_path / "runs").exists()
