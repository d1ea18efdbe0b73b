"""Helpers for tests that submit the CartPole example under the name "job", and disturb it while it trains."""

import json
import re
from itertools import pairwise

from e2e.helpers import CARTPOLE, policy_hash, python_command, rollcast

# NumPy must get its pins before Gymnasium imports it. Release 0.1.0, which the upgrade test runs, has none.
_SLOW_STEPS = """
import contextlib, pkgutil, time
with contextlib.suppress(ModuleNotFoundError):
    from rollcast.arithmetic import pinned
    with pinned("auto"): pass
Env = pkgutil.resolve_name("{env}")
step = Env.step
Env.step = lambda *arguments: time.sleep({pause}) or step(*arguments)
"""
_CARTPOLE_ENV = "gymnasium.envs.classic_control:CartPoleEnv"
_RUN_COMPONENT = 'import runpy; runpy.run_module("rollcast.training", run_name="__main__")'


def slow_actor(pause_seconds, env=_CARTPOLE_ENV):
    """The command of a built-in actor that pauses in each step, so that no job finishes before its last fault."""
    return python_command(_SLOW_STEPS.format(pause=pause_seconds, env=env) + _RUN_COMPONENT)


def slow_actors_without_a_command(namespace, pause_seconds):
    """The changes that slow actors from a ConfigMap. With a command of their own, they would not be scraped."""
    files = {"sitecustomize.py": _SLOW_STEPS.format(pause=pause_seconds, env=_CARTPOLE_ENV)}
    namespace.create("configmaps", {"metadata": {"name": "slow"}, "data": files})
    container = {"name": "rollcast", "volumeMounts": [{"name": "slow", "mountPath": "/slow"}]}
    pod = {"containers": [container], "volumes": [{"name": "slow", "configMap": {"name": "slow"}}]}
    return {"spec.actor.template": {"spec": pod}, "spec.actor.env": [{"name": "PYTHONPATH", "value": "/slow"}]}


SLOW_ACTORS = {"spec.actor.command": slow_actor(0.01)}


def speed_up_actors(namespace):
    """Replaces slow actors with ordinary ones, which finish the job within seconds."""
    namespace.change({"actor": {"command": None}})
    namespace.kubectl("delete", "pods", "--selector=rollcast.dev/role=actor", "--wait=false")


def submit_cartpole(namespace, **changes):
    """Submits the example with frequent checkpoints, which do not affect the weights, and with these changes."""
    changes = {"metadata.name": "job", "spec.training.checkpoint.everySeconds": 1} | changes
    rollcast(namespace, "submit", CARTPOLE, *(f"--set={path}={json.dumps(value)}" for path, value in changes.items()))


def prefer_nodes(**nodes):
    """The changes that make each role prefer a node. It can still move if that node is lost."""
    changes = {}
    for role, node in nodes.items():
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
        changes[f"spec.{role}.template"] = {"spec": {"affinity": {"nodeAffinity": preferred}}}
    return changes


def wait_for_progress(namespace, **incarnations):
    """Waits until these incarnations run and the learner has got further than before. Returns its steps."""

    def steps():
        status = namespace.status()
        assert status.get("phase", "Pending") in ("Pending", "Running"), status
        records = [(status.get("components", {}).get(f"job-{role}-0", {}), n) for role, n in incarnations.items()]
        running = all((record.get("incarnation"), record.get("state")) == (n, "Running") for record, n in records)
        return running and [status["progress"]["steps"]]

    (before,) = namespace.until(steps, f"incarnations {incarnations}")
    return namespace.until(lambda: (now := steps()) and now[0] > before and now[0], "more steps")


def final_weights(namespace, folder):
    """Waits for the job to succeed with no restart, fetches it into `folder`, and returns the hash of its policy."""
    status = namespace.wait_status(timeout=600, phase="Succeeded")
    assert (status["restarts"], status["reproducible"]) == ({}, True)
    rollcast(namespace, "fetch", "job", "--out", folder)
    steps = [json.loads(line)["steps"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert all(earlier < later for earlier, later in pairwise(steps))
    return policy_hash(folder)


def resumed_step(namespace):
    """The step of the checkpoint from which the current learner resumed."""
    return int(re.search(r"resuming from the checkpoint at step (\d+)", rollcast(namespace, "logs", "job"))[1])


def node_of(namespace, pod):
    return namespace.get("pods", pod)["spec"]["nodeName"]
