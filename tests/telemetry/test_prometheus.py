import os

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from rollcast.telemetry.prometheus import PrometheusExporter


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})


def test_a_counter_does_not_fall_when_the_learner_goes_back_to_its_checkpoint():
    def scrape(steps):
        exporter = PrometheusExporter()
        exporter.add(lambda: {"rollcast_steps_total": steps})
        return next(iter(exporter.collect())).samples[0].value

    assert [scrape(steps) for steps in (100, 60, 120)] == [100, 100, 120]


def test_a_scrape_reads_the_current_values_and_leaves_out_metrics_that_have_none():
    values = {"rollcast_steps_total": 1, "rollcast_loss": {"value": 0.5}, "rollcast_eval_return": None}
    exporter, registry = PrometheusExporter(), CollectorRegistry()
    exporter.add(lambda: values)
    registry.register(exporter)
    values["rollcast_steps_total"] = 64
    assert [line for line in generate_latest(registry).decode().splitlines() if not line.startswith("# HELP")] == [
        "# TYPE rollcast_steps_total counter",
        "rollcast_steps_total 64.0",
        "# TYPE rollcast_loss gauge",
        'rollcast_loss{kind="value"} 0.5',
    ]
