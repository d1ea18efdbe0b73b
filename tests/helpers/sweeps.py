"""Small sweeps, and a way to run their rules without training anything."""

import math

from rollcast.lifecycle.status import Phase, Progress, Status
from rollcast.spec.sweep_status import SweepStatus
from rollcast.spec.timeline import Timeline
from rollcast.sweeps.progress import SweepProgress
from rollcast.sweeps.validation import parse_sweep

RATE = "training.algorithm.ppo.learningRate"
RATES = {RATE: {"min": 1e-5, "max": 1e-1, "log": True}}
ROUND = 64


def sweep_document(name="sweep", training=None, **spec):
    """A sweep over the learning rate of a job of 27 quick rounds."""
    training = {
        "env": {"factory": "tests.helpers.toy_envs:walk"},
        "steps": 27 * ROUND,
        "shards": 2,
        "envsPerShard": 4,
        "rolloutSteps": 8,
        "algorithm": {"ppo": {"epochs": 1, "gamma": 0.5}},
        "network": {"hidden": [8]},
    } | (training or {})
    spec = {
        "job": {"training": training, "actor": {"replicas": 1}},
        "parameters": RATES,
        "strategy": {"random": {}},
    } | spec
    return {"apiVersion": "rollcast.dev/v1alpha1", "kind": "TrainingSweep", "metadata": {"name": name}, "spec": spec}


def nearness(training):
    """A score that is best for a learning rate of 1e-3, and a little different for each seed."""
    rate = Timeline(training).at(training.last_step - 1).algorithm.ppo.learning_rate
    return training.seed / 100 - abs(math.log10(rate) + 3)


def ended(training, score):
    """The status of a job that has run to its last step. A score that is a text makes it fail."""
    if isinstance(score, str):
        return Status(phase=Phase.FAILED, reason="NotRestartable", message=score)
    return Status(phase=Phase.SUCCEEDED, progress=Progress(steps=training.last_step, metric=score))


def play(document, score=nearness):
    """Runs a sweep's rules to their end. Returns them, and each job's trial name and `spec.training` in order."""
    progress, jobs = SweepProgress(parse_sweep(document), SweepStatus()), []
    while (index := progress.start_next()) is not None:
        training = progress.job_of(index).spec.training
        jobs.append((progress.trials[index].name, training))
        progress.record(index, ended(training, score(training)))
    assert progress.finished
    return progress, jobs
