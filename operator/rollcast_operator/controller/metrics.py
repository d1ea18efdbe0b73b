"""The operator's own metrics. Those of a job are read from memory at each scrape, so they go when the job does."""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping, Sized

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rollcast.lifecycle.components import Role
from rollcast.lifecycle.status import ExitCause, Phase
from rollcast_operator.controller.reconciler import Memory
from rollcast_operator.controller.work_queue import Key


class Metrics(Collector):
    def __init__(self, memories: Mapping[Key, Memory], queue: Sized) -> None:
        self._memories = memories
        self._queue = queue
        self._leading = False
        self.registry = registry = CollectorRegistry()
        self.seconds = Histogram("rollcast_operator_reconcile_seconds", "Time of one pass.", registry=registry)
        self.errors = Counter("rollcast_operator_reconcile_errors", "Passes that ended in an error.", registry=registry)
        self._leader = Gauge("rollcast_operator_leader", "1 on the replica that holds the Lease.", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def lead(self) -> None:
        self._leading = True
        self._leader.set(1)

    def collect(self) -> Iterator[Metric]:
        if not self._leading:  # A standby's queue only fills, and its counts of jobs would be zeros.
            return
        yield GaugeMetricFamily("rollcast_operator_queue_depth", "Jobs that wait for a pass.", len(self._queue))
        jobs = GaugeMetricFamily("rollcast_operator_jobs", "Jobs, by phase.", labels=["phase"])
        tally = Tally(memory.phase for memory in self._memories.values())
        for phase in Phase:
            jobs.add_metric([phase], tally[phase])
        # Prometheus puts the operator's own namespace, and the scrape job, in `namespace` and `job`.
        whose = ["job_namespace", "job_name"]
        info = GaugeMetricFamily("rollcast_operator_job_info", "1 for each job.", labels=[*whose, "phase", "reason"])
        text = "Components started again, by role and cause."
        restarts = CounterMetricFamily("rollcast_operator_restarts", text, labels=[*whose, "role", "cause"])
        for key, memory in self._memories.items():
            info.add_metric([*key, memory.phase, memory.reason], 1)
            # Zeros too, or increase() would miss each series' first restart.
            for role in Role:
                for cause in ExitCause:
                    restarts.add_metric([*key, role, cause], memory.restarts[role, cause])
        yield from (jobs, info, restarts)
