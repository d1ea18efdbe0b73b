"""Whole jobs that run without faults."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import gymnasium
import pytest

import rollcast as package
from benchmarks.local_run import ROLLCAST, write_job
from rollcast.spec.loader import load_job
from rollcast.telemetry.prometheus import METRICS
from tests.helpers.reference import final_policy, train, walk_training

ROOT = Path(__file__).parents[2]


@pytest.mark.learning
def test_the_cartpole_example_is_solved(rollcast, tmp_path):
    result = rollcast("run", ROOT / "examples/cartpole.yaml")
    assert result.returncode == 0, result.stderr
    [out] = (tmp_path / "runs").iterdir()
    assert re.search(r"^[\d,]+/100,096 steps  [\d,]+ steps/s  return [\d.]+ .* left$", result.stdout, re.MULTILINE)
    assert f"Policy: runs/{out.name}/policy.safetensors" in result.stdout

    score = json.loads(rollcast("evaluate", out, "--episodes", 100, "--json").stdout)
    assert score.keys() == {"meanReturn", "stdReturn", "episodes", "returns", "lengths", "info"}
    assert score["episodes"] == 100
    assert score["meanReturn"] >= 475
    env = gymnasium.make("CartPole-v1")
    assert env.action_space.contains(package.load_policy(out).act(env.reset(seed=0)[0]))

    assert load_job(out / "job.yaml") == load_job(ROOT / "examples/cartpole.yaml")
    status = json.loads((out / "status.json").read_text())
    assert (status["phase"], status["restarts"], status["reproducible"]) == ("Succeeded", {}, True)
    assert (status["progress"]["steps"], status["progress"]["updates"]) == (100_096, 391)
    assert status["progress"]["evalReturn"] >= 475


def test_actors_and_evaluators_serve_metrics_stay_free_of_torch_and_leave_the_result_alone(start, throttle):
    training = walk_training(evaluation={"everySteps": 64, "episodes": 1})
    run = start({"training": training, "actor": {"replicas": 3}, "evaluator": {"replicas": 1}}, throttled=True)
    run.wait(lambda: run.status["progress"].get("evalReturn") is not None, "an evaluation")
    run.wait(lambda: run.metrics("actor-2")["rollcast_actor_steps_total"], "the last actor to work")
    run.wait(lambda: run.metrics("evaluator-0")["rollcast_actor_seconds_total:evaluating"], "the evaluator to work")
    learner, actor = run.metrics("learner-0"), run.metrics("actor-2")
    libraries = {name: Path(f"/proc/{run.pid(name)}/maps").read_text() for name in ("learner-0", "actor-2")}
    assert run.metrics("evaluator-0")["rollcast_actor_steps_total"] == 0
    throttle.unlink()

    served = {name.partition(":")[0] for name in learner | actor if name.startswith("rollcast_")}
    # These are for several agents, for an environment with numbers in its info, and for a bucket.
    absent = {"rollcast_agent_return", "rollcast_env_mean", "rollcast_env_info", "rollcast_upload_lag_seconds"}
    assert served == METRICS.keys() - absent
    assert learner["rollcast_steps_total"] >= 64
    assert (learner["rollcast_minimal_peers:actor"], learner["rollcast_reproducible"]) == (1, 1)
    assert actor["rollcast_actor_seconds_total:stepping"] > actor["rollcast_actor_seconds_total:inference"] > 0
    assert all("core/_native" in loaded and "libtorch" not in loaded for loaded in libraries.values())
    assert run.finish() == 0
    assert run.policy == final_policy(training)
    assert run.rows[-1]["steps"] == run.rows[-1]["evalSteps"] == 3840


def test_stop_at_return_ends_the_job_with_the_first_version_that_reached_it(start, rollcast):
    training = walk_training(steps=10**6, policyLag=1, evaluation={"everySteps": 64, "episodes": 5, "stopAtReturn": 24})
    run = start({"training": training})
    assert run.finish() == 0, run.output
    scores = [(int(s), float(r)) for s, r in re.findall(r"step (\d+) has a mean return of (.+)", run.log("learner-0"))]
    assert [steps for steps, _ in scores] == list(range(64, scores[-1][0] + 1, 64))
    assert max([0, *(score for _, score in scores[:-1])]) < 24 <= scores[-1][1]
    policy, expected = package.load_policy(run.out), train(training, rounds=scores[-1][0] // 64)
    assert policy.value([0.5, 0.5]) == type(policy)(expected.policies.latest).value([0.5, 0.5])
    assert run.policy == (run.out / "best.safetensors").read_bytes()
    played = rollcast("evaluate", run.out, "--best", "--seed", 1, "--episodes", 5, "--json", cwd=ROOT)
    assert json.loads(played.stdout)["meanReturn"] == scores[-1][1]


def test_on_a_terminal_and_without_redis_a_users_environment_trains_with_a_progress_bar(tmp_path):
    (tmp_path / "mine.py").write_text("import gymnasium\nmake = lambda: gymnasium.make('CartPole-v1')\n")
    (tmp_path / "json.py").write_text("raise SystemExit('a file of the user stood in for a standard module')\n")
    job = write_job(tmp_path / "job.yaml", {"training": walk_training(env={"factory": "mine:make"}, steps=10_000)})
    screen, terminal = pty.openpty()
    env = {"PATH": str(tmp_path), "TERM": "xterm", "COLUMNS": "120", "LANG": "C.UTF-8"}
    command, shown = [ROLLCAST, "run", job, "--out", tmp_path / "run"], b""
    with subprocess.Popen(command, cwd="/", env=env, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError):
            while data := os.read(screen, 65536):
                shown += data
    os.close(screen)
    assert process.returncode == 0, shown.decode()
    assert re.search(r"━.*/10,048 steps  [\d,]+ steps/s  return [\d.]+  0:\d\d:\d\d left", shown.decode())
    assert not (tmp_path / "run/logs/redis.log").exists()


def test_sigterm_saves_even_if_the_commander_has_set_a_handler_of_its_own(start):
    commander = {"name": "tests.helpers.commanders:SignalResettingCommander"}
    run = start({"training": walk_training(commander=commander)}, "--debug")
    run.finish()
    assert (run.status["reason"], int(run.checkpoints[-1].stem)) == ("Interrupted", 3 * 64), run.output
