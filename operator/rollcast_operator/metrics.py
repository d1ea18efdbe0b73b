"""The operator's own metrics. A job's series are built at each scrape, so they disappear with the job."""

import collections
from collections.abc import Iterator, Mapping, Sized

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rollcast.lifecycle.components import Role
from rollcast.lifecycle.status import ExitCause, Phase
from rollcast.spec.sweep_status import TrialPhase
from rollcast_operator.job_cache import JobCache
from rollcast_operator.sweep_reconciler import SweepCache
from rollcast_operator.work_queue import JobKey


class OperatorMetrics(Collector):
    """The Prometheus metrics of one replica. docs/operator.md lists them."""

    def __init__(self, caches: Mapping[JobKey, JobCache], queue: Sized, sweeps: Mapping[JobKey, SweepCache]) -> None:
        self._caches, self._sweeps = caches, sweeps
        self._queue = queue
        self._is_leader = False
        self.registry = registry = CollectorRegistry()
        self.reconcile_seconds = Histogram(
            "rollcast_operator_reconcile_seconds", "Time of one pass.", registry=registry
        )
        self.reconcile_errors = Counter(
            "rollcast_operator_reconcile_errors", "Passes that ended in an error.", registry=registry
        )
        self._leader = Gauge("rollcast_operator_leader", "1 on the replica that holds the Lease.", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def mark_leader(self) -> None:
        """Records that this replica holds the Lease, and starts to serve the metrics about jobs."""
        self._is_leader = True
        self._leader.set(1)

    def collect(self) -> Iterator[Metric]:
        if not self._is_leader:  # A standby's queue only fills, and its counts of jobs would be zeros.
            return
        yield GaugeMetricFamily("rollcast_operator_queue_depth", "Jobs that wait for a pass.", len(self._queue))
        jobs = GaugeMetricFamily("rollcast_operator_jobs", "Jobs, by phase.", labels=["phase"])
        counts = collections.Counter(cache.phase for cache in self._caches.values())
        for phase in Phase:
            jobs.add_metric([phase], counts[phase])
        # Prometheus puts the operator's own namespace, and the scrape job, in `namespace` and `job`.
        job_labels = ["job_namespace", "job_name"]
        info = GaugeMetricFamily(
            "rollcast_operator_job_info", "1 for each job.", labels=[*job_labels, "phase", "reason"]
        )
        text = "Components started again, by role and cause."
        restarts = CounterMetricFamily("rollcast_operator_restarts", text, labels=[*job_labels, "role", "cause"])
        text = "1 for each job that waits for capacity."
        queued = GaugeMetricFamily("rollcast_operator_job_queued", text, labels=[*job_labels, "cause"])
        text = "1 for each running job whose learner runs, and 0 for one whose learner does not."
        learner = GaugeMetricFamily("rollcast_operator_job_learner_up", text, labels=job_labels)
        for key, cache in self._caches.items():
            info.add_metric([*key, cache.phase, cache.reason], 1)
            if cache.queue_cause:
                queued.add_metric([*key, cache.queue_cause], 1)
            if cache.phase is Phase.RUNNING:
                learner.add_metric([*key], cache.has_learner)
            # Zeros are served too, or Prometheus's increase() would miss the first restart of each series.
            for role in Role:
                for cause in ExitCause:
                    restarts.add_metric([*key, role, cause], cache.restarts[role, cause])
        yield from (jobs, info, queued, learner, restarts, *self._collect_sweeps())

    def _collect_sweeps(self) -> Iterator[Metric]:
        own_labels = ["sweep_namespace", "sweep_name"]
        info = GaugeMetricFamily("rollcast_operator_sweep_info", "1 for each sweep.", labels=[*own_labels, "phase"])
        text = "A sweep's trials, by phase."
        trials = GaugeMetricFamily("rollcast_operator_sweep_trials", text, labels=[*own_labels, "phase"])
        text = "The mean score of a sweep's best candidate."
        scores = GaugeMetricFamily("rollcast_operator_sweep_best_score", text, labels=own_labels)
        for key, cache in self._sweeps.items():
            info.add_metric([*key, cache.phase], 1)
            for phase in TrialPhase:
                trials.add_metric([*key, phase], cache.trials[phase])
            if cache.best_score is not None:
                scores.add_metric([*key], cache.best_score)
        yield from (info, trials, scores)
