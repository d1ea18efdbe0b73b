"""Lists what jobs and the operator put out. Small jobs really run, so a metric counts only while it is produced."""

import importlib
import inspect
import os
import re
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

import rollcast
from benchmarks.local_run import LocalRun, write_job
from rollcast.lifecycle.status import Phase
from tests.interface.listing import Item

TRAINING = {"steps": 256, "shards": 1, "rolloutSteps": 16, "network": {"hidden": [4]}, "evaluation": {"everySteps": 64}}
REPLAY = {"learningStarts": 64, "updatesPerStep": 0.02, "batchSize": 8, "bufferSize": 256}
AGENTS = {"factory": "examples.many_agents.harbour:Harbour"}
WITH_INFO = {"factory": "tests.helpers.space_envs:StepCounter"}
JOBS = {
    "ppo": {"algorithm": {"ppo": {"epochs": 1}}, "env": WITH_INFO},
    "impala": {"algorithm": {"impala": {}}, "env": AGENTS, "mode": "async"},
    "dqn": {"algorithm": {"dqn": REPLAY}, "env": WITH_INFO},
    "sac": {"algorithm": {"sac": REPLAY}, "env": {"factory": "tests.helpers.toy_envs:ContinuousBandit"}},
}
# The values of the other labels are names that the user chose.
ENUMERATED_LABELS = ("activity", "cause", "direction", "kind", "peer_type", "phase", "reason", "role")


def items():
    with tempfile.TemporaryDirectory() as scratch:
        yield from _run_folders(Path(scratch))
        yield from _runtime_metrics(Path(scratch))
    yield from _operator_metrics()


def _run_folders(scratch):
    names = set()
    for name, changes in JOBS.items():
        result = rollcast.run({"training": TRAINING | changes}, scratch / name, debug=True)
        yield from {Item(f"metrics.jsonl {name} {key}") for row in result.figures() for key in row}
        names |= {path.name for path in result.folder.iterdir() if not path.name.startswith(".")}
    yield from (Item(f"run folder {name}") for name in names)


def _runtime_metrics(scratch):
    job = write_job(scratch / "job.yaml", {"training": TRAINING | JOBS["impala"] | {"steps": 10**9}})
    with LocalRun(job, scratch / "served", env={"PYTHONPATH": os.environ["PYTHONPATH"]}) as run:
        run.wait(lambda: run.status["progress"].get("evalReturn") is not None and run.steps, "an evaluation")
        served = {role: _scrape(run, role) for role in ("learner", "actor")}
        run.process.terminate()
        run.finish()
    for name, (_, label) in _module("rollcast.telemetry.prometheus", "rollcast.telemetry.metrics").METRICS.items():
        families = {role: families[name] for role, families in served.items() if name in families}
        facts = [*{family.type for family in families.values()}, f"labels {label or 'none'}"]
        yield Item(f"prometheus {name}", (*facts, *(f"from the {role}" for role in families)))
        yield from {item for family in families.values() for item in _label_values(family)}


def _scrape(run, role):
    url = re.findall(r"metrics at (\S+)", run.log(f"{role}-0"))[-1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
        return {_series(family): family for family in text_string_to_metric_families(response.read().decode())}


def _operator_metrics():
    module = _module("rollcast_operator.metrics", "rollcast_operator.controller.metrics")
    [cls] = [cls for _, cls in inspect.getmembers(module, inspect.isclass) if cls.__module__ == module.__name__]
    job = SimpleNamespace(
        queue_cause="Quota", has_learner=True, phase=Phase.RUNNING, reason="Running", restarts=Counter()
    )
    sweep = SimpleNamespace(queue_cause="Quota", has_learner=True, phase=Phase.RUNNING, trials=Counter(), best_score=1)
    sweeps = [{("namespace", "sweep"): sweep}] * ("sweeps" in inspect.signature(cls).parameters)
    metrics = cls({("namespace", "job"): job}, [], *sweeps)
    (getattr(metrics, "mark_leader", None) or metrics.lead)()  # The second is its name in release 0.1.0.
    for family in metrics.registry.collect():
        if family.name.startswith("rollcast_"):
            labels = sorted({label for sample in family.samples for label in sample.labels})
            yield Item(f"prometheus {_series(family)}", (family.type, f"labels {', '.join(labels) or 'none'}"))
            yield from _label_values(family)


def _series(family):
    return family.name + ("_total" if family.type == "counter" else "")


def _label_values(family):
    pairs = {pair for sample in family.samples for pair in sample.labels.items() if pair[0] in ENUMERATED_LABELS}
    return [Item(f"prometheus {_series(family)} {label}={value}") for label, value in pairs]


def _module(name, name_in_release):
    """An internal module that has moved since release 0.1.0, on which this file must run too."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return importlib.import_module(name_in_release)
