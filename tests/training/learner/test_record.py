"""A run's rows and evaluations follow its steps, and never the clock."""

import json
import random

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rollcast
from rollcast.errors import UnfixableError
from rollcast.training.learner.metrics_logger import has_row
from rollcast.training.learner.trainer import StoppedError
from rollcast.training.protocol import EvalTask

EVALUATED = {"steps": 384, "evaluation": {"everySteps": 32, "episodes": 2}}


def rows_in(path):
    rows = map(json.loads, path.read_text().splitlines())
    return [{name: value for name, value in row.items() if name not in ("seconds", "stepsPerSecond")} for row in rows]


def record_of(job, folder):
    job.learner.metrics_file.fill_in_evaluations()
    return rows_in(folder / "metrics.jsonl"), rows_in(folder / "evaluations.jsonl")


def forget(folder):
    for path in folder.glob("checkpoints/*"):
        path.unlink()


def test_rows_are_thinned_on_a_fixed_grid():
    assert all(map(has_row, range(1, 10_001)))
    assert [update for update in range(10_001, 10_031) if has_row(update)] == [10_010, 10_020, 10_030]
    assert [update for update in range(99_985, 100_201) if has_row(update)] == [99_990, 100_000, 100_100, 100_200]


def test_every_update_and_evaluation_is_recorded_whatever_their_timing_and_the_restarts(start, tmp_path):
    job = start(**EVALUATED)
    job.run()
    rows, evaluations = expected = record_of(job, tmp_path)
    assert [row["steps"] for row in rows] == [row["steps"] for row in evaluations] == list(range(32, 385, 32))
    assert [row["evalReturn"] for row in rows] == [row["meanReturn"] for row in evaluations]

    forget(tmp_path)
    rng = random.Random(0)
    for stop_at in (3, 7, None):
        job = start(**EVALUATED)
        job.pool.choose = lambda tasks: min(tasks, key=lambda task: isinstance(task, EvalTask) * 0.8 + rng.random())
        job.stop = lambda job=job, stop_at=stop_at: job.state.policies.updates == stop_at
        if stop_at:
            with pytest.raises(StoppedError):
                job.run()
    job.run()
    assert record_of(job, tmp_path) == expected
    events = EventAccumulator(str(tmp_path / "tensorboard"), purge_orphaned_data=False).Reload()
    plotted = [(event.step, event.value) for event in events.Scalars("evalReturn")]
    assert plotted == [(row["steps"], row["meanReturn"]) for row in evaluations]


def test_stop_at_return_ends_at_the_same_step_however_late_the_score_comes(start, tmp_path):
    ended_at = []
    for evaluations_first in (True, False):
        forget(tmp_path)
        job = start(steps=384, evaluation={"everySteps": 64, "episodes": 1, "stopAtReturn": 0})
        job.pool.choose = lambda tasks, first=evaluations_first: max(
            tasks, key=lambda t: isinstance(t, EvalTask) == first
        )
        job.run()
        ended_at.append([row["steps"] for row in rows_in(tmp_path / "metrics.jsonl")])
    assert ended_at == [[32, 64]] * 2


def test_a_finished_run_cannot_be_relabelled_but_can_be_extended(start, tmp_path):
    start().run()
    (tmp_path / "policy.safetensors").write_bytes(b"the final policy")
    faster = {"algorithm": {"ppo": {"epochs": 1, "minibatchSize": 32, "learningRate": 0.1, "gamma": 0.5}}}
    with pytest.raises(UnfixableError, match=r"learningRate was 0\.003 .* the run has finished"):
        start(**faster)
    assert start().state.finished
    assert (tmp_path / "policy.safetensors").exists()
    start(steps=128, **faster)
    assert [path.name for path in tmp_path.glob("policy*")] == ["policy.earlier.safetensors"]


class Renamer(rollcast.CustomAlgorithm):
    def __init__(self, network, since):
        super().__init__(network)
        self.countdown = since

    def learn(self, batch):
        self.countdown -= 1
        return {"episodes": -1} if self.countdown <= 0 else {}


def test_a_metric_with_a_built_in_name_is_refused_at_once_and_never_dropped_later(start, tmp_path):
    def renamer(since):
        return {"custom": {"name": f"{__name__}:Renamer", "config": {"since": since}}}

    with pytest.raises(UnfixableError, match="returns a metric named episodes"):
        start(algorithm=renamer(1)).run()
    forget(tmp_path)
    job = start(algorithm=renamer(2))
    job.run()
    last = rows_in(tmp_path / "metrics.jsonl")[-1]
    assert (last["custom/episodes"], last["episodes"] >= 0) == (-1, True)
    assert "recorded as custom/episodes" in job.report.warnings[0]


WITH_TORCH = {"network": {"lstm": 4}}


def test_a_gpu_that_fails_in_a_resume_is_not_blamed_on_the_checkpoint(start, tmp_path, monkeypatch):
    start(**WITH_TORCH).run()

    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(torch.nn.Module, "to", fail)
        start(**WITH_TORCH)
    assert start(**WITH_TORCH).state.policies.steps == 96
