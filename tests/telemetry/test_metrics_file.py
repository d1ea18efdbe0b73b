import json

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rollcast.storage.fence import Fence
from rollcast.telemetry.metrics_file import MetricsFile, extend_events


def test_metrics_have_no_step_twice_after_a_resume(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"steps":1}\n{"steps":2,"loss":5}\n{"steps":3}\n{"steps":4,"lo')
    metrics = MetricsFile.open(Fence.acquire(tmp_path, "run", 2), 2)
    metrics.add({"steps": 3, "loss": float("nan")})
    assert [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()] == [
        {"steps": 1},
        {"steps": 2, "loss": 5},
        {"steps": 3, "loss": None},
    ]
    MetricsFile.open(Fence.acquire(tmp_path, "run", 3), 2).add({"steps": 4, "loss": 7})
    events = EventAccumulator(str(tmp_path / "tensorboard"), purge_orphaned_data=False).Reload()
    assert [(event.step, event.value) for event in events.Scalars("loss")] == [(2, 5), (4, 7)]


def test_a_running_tensorboard_sees_each_new_row_of_a_copied_run_once(tmp_path):
    (metrics := tmp_path / "metrics.jsonl").write_text('{"steps": 1, "meanReturn": 1}\n')
    extend_events(tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    metrics.write_text(metrics.read_text() + '{"steps": 2, "meanReturn": 3}\n')
    (tmp_path / "evaluations.jsonl").write_text('{"steps": 1, "meanReturn": 5}\n')
    for _ in range(2):
        extend_events(tmp_path)
    assert [(one.step, one.value) for one in events.Reload().Scalars("meanReturn")] == [(1, 1), (2, 3)]
    assert [(one.step, one.value) for one in events.Scalars("evalReturn")] == [(1, 5)]
