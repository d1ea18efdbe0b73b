"""The local supervisor, with users' own programs."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from benchmarks.local_run import ROLLCAST, write_job
from tests.helpers.ports import free_port
from tests.helpers.system import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples/master_workers/job.yaml"
IDLE = ["sleep", "600"]


def shell(script):
    return ["sh", "-c", script]


def job(learner, actor, actors=1, **policy):
    return {"learner": {"command": learner}, "actor": {"command": actor, "replicas": actors}, "faultTolerance": policy}


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_the_master_and_workers_example_runs(rollcast, tmp_path):
    result = rollcast("run", EXAMPLE, "--out", "run")
    assert (result.returncode, result.stderr) == (0, "")
    assert "sum = 500000500000\n" in result.stdout
    assert "added" in (tmp_path / "run/logs/master-workers-actor-2.log").read_text()


def test_a_redis_of_the_callers_is_used_and_checked(rollcast, own_redis):
    assert rollcast("run", EXAMPLE, "--redis", own_redis.url).returncode == 0
    assert own_redis.client.info("commandstats")["cmdstat_hset"]["calls"] >= 4
    for url, cause in ((f"redis://:secret@127.0.0.1:{free_port()}", "cannot reach Redis"), ("x", "not a Redis URL")):
        result = rollcast("run", EXAMPLE, "--redis", url)
        assert (result.returncode, cause in result.stderr, "secret" in result.stderr) == (2, True, False)


@pytest.mark.parametrize(
    ("spec", "reason", "restarts", "message"),
    [
        (
            job(shell("echo no licence; exit 64"), IDLE),
            "NotRestartable",
            {},
            "learner-0 exited with code 64: no licence",
        ),
        (job(IDLE, shell("echo fatal >&2; exit 65")), "KillAll", {}, "job-actor-0 exited with code 65: fatal"),
        (job(shell("exit 1"), IDLE, maxRejoinTimes=2), "RestartLimit", {"job-learner-0": 2}, "exited with code 1"),
        (job(IDLE, shell("exit 64")), "TooFewActors", {}, "0 of 1 actors can still run, and minimalPeers is 1"),
        (job(IDLE, shell("kill -SEGV $$"), maxRejoinTimes=1), "TooFewActors", {"job-actor-0": 1}, "139 (SIGSEGV)"),
        (job(IDLE, shell("exit 1"), enableRejoin=False), "RejoinDisabled", {}, "job-actor-0 exited with code 1"),
        (job(["no-such-program"], IDLE), "NotRestartable", {}, "cannot run no-such-program"),
    ],
)
def test_a_job_fails_as_the_exit_code_table_says(start, spec, reason, restarts, message):
    run = start(spec)
    assert (run.finish(), run.status["phase"], run.status["reason"]) == (1, "Failed", reason)
    assert run.status["restarts"] == restarts
    assert message in run.status["message"]
    assert message in run.output


def test_actors_that_finish_or_give_up_are_not_restarted_and_the_others_go_on(start):
    run = start(job(IDLE, shell("case $COMPONENT_NAME in *0) exit 0;; *1) exit 64;; esac; sleep 600"), actors=3))
    states = ["Finished", "Failed", "Running"]
    run.wait(lambda: [run.record(f"actor-{index}").get("state") for index in range(3)] == states, "the actors")
    assert (run.status["phase"], run.status["restarts"]) == ("Running", {})


def test_a_restart_keeps_the_name_and_the_log_and_raises_the_incarnation(start):
    run = start(job(shell("echo $COMPONENT_NAME $ROLLCAST_INCARNATION; [ $ROLLCAST_INCARNATION = 2 ]"), IDLE))
    assert (run.finish(), run.status["restarts"]) == (0, {"job-learner-0": 1})
    assert run.log("learner-0") == "job-learner-0 1\njob-learner-0 2\n"


def test_text_stays_text_and_programs_start_in_the_job_files_folder(start, tmp_path):
    text = "$(touch x) `y` $HOME; '\" [bold]é\n"
    (tmp_path / "beside.py").touch()
    code = "import beside, json, os, sys; print(json.dumps([os.getcwd(), sys.argv[1], *map(os.getenv, 'AB')]))"
    learner = {"command": ["python", "-P", "-c", code, text], "env": [{"name": "A", "value": text}]}
    run = start({"learner": learner, "actor": {"replicas": 0}, "suspend": True}, env={"B": "inherited"})
    assert run.finish() == 0
    assert json.loads(run.log("learner-0")) == [str(tmp_path), text, text, "inherited"]


def test_scaling_touches_no_other_process(start, rollcast):
    run = start(job(IDLE, IDLE, actors=2, minimalPeers=2))
    pids = [run.pid(name) for name in ("learner-0", "actor-0", "actor-1")]
    run.scale(3)
    third = run.pid("actor-2")
    run.scale(2)
    wait_until(lambda: not alive(third), "the third actor to stop")
    refused = rollcast("scale", run.out, "--actors", 1)
    assert (refused.returncode, "minimalPeers: is 2, above spec.actor.replicas (1)" in refused.stderr) == (2, True)
    assert [run.pid(name) for name in ("learner-0", "actor-0", "actor-1")] == pids
    assert run.status["restarts"] == {}
    run.process.terminate()
    run.finish()
    assert "no job is running" in rollcast("scale", run.out, "--actors", 3).stderr


def test_a_learner_does_not_wait_for_an_actor_that_was_scaled_away(start):
    joining = "from rollcast import Proxy; proxy = Proxy(); print(proxy.get_peers())"
    actor = shell(f"case $COMPONENT_NAME in *0) python -c '{joining}; next(proxy.receive())';; esac; sleep 600")
    run = start(job(["python", "-c", joining], actor, actors=2))
    run.pid("actor-1")
    run.scale(1)
    assert (run.finish(), run.log("learner-0")) == (0, "['job-actor-0']\n")


def test_restarts_go_on_while_nobody_reads_the_output(tmp_path):
    spec = job(shell("yes | head -c 1000000; [ $ROLLCAST_INCARNATION = 3 ]"), IDLE)
    command, status = (
        [ROLLCAST, "run", write_job(tmp_path / "job.yaml", spec), "--out", tmp_path / "run"],
        tmp_path / "run/status.json",
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_until(lambda: status.exists() and json.loads(status.read_text())["phase"] == "Succeeded", "the job")
        assert process.stdout.read().count(b"y\n") == 1_500_000
    assert process.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_outlives_the_runner(start, number):
    stubborn = shell("trap '' TERM; sleep 600 & echo $!; wait")
    run = start(job(stubborn, stubborn))
    grandchildren = [int(run.wait(lambda n=name: run.log(n), "its child")) for name in ("learner-0", "actor-0")]
    runner = run.process.pid
    children = Path(f"/proc/{runner}/task/{runner}/children")
    pids = [*grandchildren, run.pid("learner-0"), run.pid("actor-0"), run.redis_pid()]
    pids += map(int, children.read_text().split()) if children.exists() else []
    assert all(map(alive, pids))
    os.kill(run.pid("actor-0"), signal.SIGSTOP)
    run.process.send_signal(number)
    wait_until(lambda: not any(map(alive, pids)), "every process to end")


def test_every_listener_is_on_loopback(start):
    waiting = ["python", "-c", "from rollcast import Proxy; p = Proxy(); print('in'); next(p.receive())"]
    run = start(job(waiting, waiting))
    run.wait(lambda: run.log("learner-0") and run.log("actor-0"), "both to join")
    pids = [run.process.pid, run.redis_pid(), run.pid("learner-0"), run.pid("actor-0")]
    sockets = {str(fd.resolve().name) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    listening = [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert listening == ["0100007F"] * 2


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_simulator_in_a_session_of_its_own_ends_with_the_job_and_so_does_the_status(start, tmp_path, end):
    pid_file = tmp_path / "simulator"
    run = start(job(IDLE, shell(f"(setsid sleep 600 & echo $! > {pid_file}); sleep 600")))
    simulator = int(run.wait(lambda: pid_file.exists() and pid_file.read_text(), "the simulator"))
    run.wait(lambda: run.status.get("phase") == "Running", "the job to run")
    run.process.send_signal(end)
    wait_until(lambda: not alive(simulator), "the simulator's end")
    wait_until(lambda: run.status["phase"] == "Suspended", "the status")
    assert run.status["reason"] == ("RunnerLost" if end == signal.SIGKILL else "Interrupted")


def test_a_redis_that_takes_no_writes_is_named_before_the_job_and_during_it(start, rollcast, own_redis):
    run = start(job(IDLE, IDLE), "--redis", own_redis.url)
    run.wait(lambda: run.status.get("phase") == "Running", "the job to run")
    own_redis.client.config_set("maxmemory", 1)
    run.wait(lambda: run.status["reason"] == "RedisRefusesWrites", "the reason")
    assert "it is full" in run.status["message"]
    own_redis.client.config_set("maxmemory", 0)
    run.wait(lambda: run.status["reason"] == "Running", "the recovery")
    own_redis.client.replicaof("127.0.0.1", free_port())
    result = rollcast("run", EXAMPLE, "--redis", own_redis.url, "--out", "other")
    assert (result.returncode, "it is a read-only replica" in result.stderr) == (2, True)
