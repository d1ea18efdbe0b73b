"""Helpers for tests that kill the processes of a running job."""

from benchmarks.faults import kill

FREQUENT_CHECKPOINTS = {"everySeconds": 0.2}


def throttled(env):
    """Turns a job's `env` into one whose steps are slow while the test's `throttle` file exists."""
    return {
        "factory": "tests.helpers.toy_envs:throttled",
        "kwargs": env.get("kwargs", {}) | {"factory": env["factory"]},
    }


def kill_an_actor_and_the_learner(run, throttle, after=256):
    """Kills both once there is a checkpoint at step `after` or later, and waits for the job to succeed."""
    run.wait(lambda: run.checkpoints and int(run.checkpoints[-1].stem) >= after, "a checkpoint")
    kill(run, "actor-0")
    run.advance()
    kill(run, "learner-0")
    throttle.unlink()
    assert run.finish() == 0, run.output
    assert run.resumed_at[0] >= after
