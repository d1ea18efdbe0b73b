"""Whole jobs in which some components run another release."""

import shlex
import sys

import pytest

from rollcast.messaging.wire import PROTOCOL_VERSION
from rollcast.version import __version__
from tests.helpers.reference import final_policy, walk_training
from tests.helpers.releases import released_environment, released_source
from tests.helpers.system import ROOT

pytestmark = pytest.mark.integration

TRAINING = walk_training(steps=640)
BUILT_IN = [sys.executable, "-P", "-m", "rollcast.training"]
FUTURE = f"""
import runpy, rollcast.version, rollcast.messaging.wire
rollcast.version.__version__, rollcast.messaging.wire.PROTOCOL_VERSION = "9.9.9", {PROTOCOL_VERSION + 1}
runpy.run_module("rollcast.training", run_name="__main__")
"""


def role(replicas, release, *, only="*"):
    """A role that runs the built-in program. The components whose index matches `only` run another release of it."""
    if release == "0.1.0":
        other = ["env", f"PYTHONPATH={released_environment()['PYTHONPATH']}", *BUILT_IN]
    else:
        other = [sys.executable, "-c", FUTURE]
    script = f"case $COMPONENT_NAME in *-{only}) exec {shlex.join(other)};; esac; exec {shlex.join(BUILT_IN)}"
    return {"replicas": replicas, "command": ["sh", "-c", script]}


def names_both(text, release):
    return all(part in text for part in (f"Rollcast {__version__} ", f"Rollcast {release} ", "from one image"))


@pytest.mark.parametrize(
    ("name", "release"), [("actor", "0.1.0"), ("learner", "0.1.0"), ("actor", "9.9.9"), ("learner", "9.9.9")]
)
def test_a_job_whose_learner_and_actors_differ_fails_at_once_and_says_why(start, name, release):
    run = start({"training": TRAINING, name: role(2 if name == "actor" else 1, release)})
    assert (run.finish(), run.status["phase"], run.status["restarts"]) == (1, "Failed", {})
    assert names_both(run.status["message"], release), run.output
    assert names_both(run.output, release)


@pytest.mark.parametrize("release", ["0.1.0", "9.9.9"])
def test_a_stray_actor_is_stopped_and_the_job_ends_with_the_usual_weights(start, release):
    run = start({"training": TRAINING | {"waitForAllActors": True}, "actor": role(2, release, only="1")})
    assert (run.finish(), run.status["restarts"], run.policy) == (0, {}, final_policy(TRAINING))
    assert (run.record("actor-1")["state"], run.record("actor-1")["lastExit"]["how"]) == (
        "Failed",
        "exited with code 64",
    )
    assert names_both(run.log("actor-1"), release)
    assert names_both(run.log("learner-0"), release)


def test_a_stray_actor_of_this_release_does_not_stop_a_job_of_the_released_one(start):
    training = TRAINING | {"waitForAllActors": True}
    run = start({"training": training, "learner": role(1, "0.1.0"), "actor": role(2, "0.1.0", only="0")})
    assert (run.finish(), run.status["restarts"]) == (0, {}), run.output
    assert names_both(run.record("actor-1")["lastExit"]["error"], "0.1.0")
    assert names_both(run.log("learner-0"), "0.1.0")


def test_a_job_whose_second_learner_is_of_the_released_one_fails_at_once_and_says_why(start, tmp_path):
    # Several learners cannot have a command of their own, so Python's start-up picks the release.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if os.environ.get('COMPONENT_NAME') == 'job-learner-1':\n"
        f"    sys.path.insert(0, {str(released_source() / 'runtime')!r})\n"
    )
    run = start({"training": TRAINING, "learner": {"replicas": 2}}, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert (run.finish(), run.status["phase"], run.status["restarts"]) == (1, "Failed", {}), run.output
    assert names_both(run.status["message"], "0.1.0")


def test_a_users_learner_that_expects_every_actor_goes_on_without_a_stray_one(start):
    joining = "from rollcast import Proxy; proxy = Proxy(); print(proxy.get_peers())"
    actor = shlex.join([sys.executable, "-c", f"{joining}; next(proxy.receive())"])
    released = shlex.quote(released_environment()["PYTHONPATH"])
    script = f"case $COMPONENT_NAME in *-1) export PYTHONPATH={released};; esac; exec {actor}"
    learner = {"command": [sys.executable, "-c", joining]}
    run = start({"learner": learner, "actor": {"replicas": 2, "command": ["sh", "-c", script]}})
    assert (run.finish(), run.log("learner-0").splitlines()[-1]) == (0, "['job-actor-0']")
    assert names_both(run.record("actor-1")["lastExit"]["error"], "0.1.0")
