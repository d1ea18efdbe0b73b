"""The runtime's Prometheus metrics. Values are read when scraped, so training pays nothing for them."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rollcast.lifecycle import variables
from rollcast.messaging.proxy import Proxy

MetricValues = Mapping[str, float | Mapping[str, float] | None]
"""Maps a metric's name to its value, to its values by label, or to None while it has no value."""

METRICS: dict[str, tuple[str, str | None]] = {
    "rollcast_steps_total": ("Environment steps that the job has learned from.", None),
    "rollcast_updates_total": ("Updates of the policy. In sync mode, one for each round.", None),
    "rollcast_mean_return": ("The mean return of the last 100 training episodes.", None),
    "rollcast_agent_return": ("The mean return of an agent's last 100 training episodes.", "agent"),
    "rollcast_env_mean": ("The mean of a number in the environment's info, over its last 100 episodes.", "name"),
    "rollcast_env_info": ("An older name of rollcast_env_mean. Prometheus keeps _info for constants.", "name"),
    "rollcast_eval_return": ("The mean return of the latest evaluation.", None),
    "rollcast_loss": ("The terms of the last update's loss.", "kind"),
    "rollcast_policy_lag": ("Updates between collecting the last round and learning from it.", None),
    "rollcast_stale_steps_total": ("Environment steps that were dropped as older than maxPolicyLag.", None),
    "rollcast_queue_bytes": ("The size of the rollouts that wait for the learner.", None),
    "rollcast_replay_transitions": ("Transitions in the replay buffers.", None),
    "rollcast_models_sent_total": ("Policy versions that the learner has sent to actors, to collect with.", None),
    "rollcast_checkpoint_age_seconds": ("Time since the last checkpoint, or since the learner started.", None),
    "rollcast_upload_lag_seconds": ("How long the oldest checkpoint that storage.url lacks has been waiting.", None),
    "rollcast_reproducible": ("1 while the job will end with the weights of an undisturbed run, else 0.", None),
    "rollcast_learner_seconds_total": ("Time that the learner has spent on each activity.", "activity"),
    "rollcast_env_call_seconds": ("How long this actor has been waiting for its environments to return.", None),
    "rollcast_actor_steps_total": ("Environment steps that this actor has collected.", None),
    "rollcast_actor_seconds_total": ("Time that this actor has spent on each activity.", "activity"),
    "rollcast_live_peers": ("The number of connected peers.", "peer_type"),
    "rollcast_minimal_peers": ("The number of peers that this component needs.", "peer_type"),
    "rollcast_peer_rejoins_total": ("Times that a lost peer has come back.", None),
    "rollcast_cached_messages": ("Messages that wait for an absent peer.", None),
    "rollcast_dropped_messages_total": ("Messages and connections that were dropped or refused.", "reason"),
    "rollcast_messages_total": ("Messages to and from peers.", "direction"),
    "rollcast_message_bytes_total": ("Bytes in the messages to and from peers.", "direction"),
}
"""Every metric of the runtime, with its help text and the name of its label. Names that end in _total are counters."""
# A learner that re-executes goes back to its checkpoint, and Prometheus would take that for a counter's reset to 0.
_NEVER_FALLING = ("rollcast_steps_total", "rollcast_updates_total", "rollcast_stale_steps_total")
HIGHEST_COUNT = "ROLLCAST_HIGHEST_"
"""The prefix of the environment variables that carry those counters' highest values across a re-execution."""
_DROP_REASONS = ("absent", "late", "malformed", "overflow", "oversized", "superseded", "unauthorized")

log = logging.getLogger(__name__)


class PrometheusExporter(Collector):
    """Serves a process's metrics over HTTP, reading them from its sources at each scrape."""

    def __init__(self) -> None:
        self._sources: list[Callable[[], MetricValues]] = []

    def add(self, source: Callable[[], MetricValues]) -> None:
        """Adds a function that returns current values. It will be called from the server's thread."""
        self._sources.append(source)

    def collect(self) -> Iterator[Metric]:
        for source in self._sources:
            for name, value in source().items():
                if name in _NEVER_FALLING and isinstance(value, int):
                    variable = f"{HIGHEST_COUNT}{name.upper()}"
                    os.environ[variable] = str(highest := max(value, int(os.environ.get(variable, 0))))
                    yield _family(name, highest)
                elif value is not None:
                    yield _family(name, value)

    def serve(self) -> None:
        """Starts the server in a background thread, if the supervisor has given this process a metrics port."""
        if port := os.environ.get(variables.METRICS_PORT):
            registry, host = CollectorRegistry(), os.environ.get(variables.HOST, "127.0.0.1")
            registry.register(self)
            ProcessCollector(registry=registry)
            server, _ = start_http_server(int(port), host, registry)
            log.info("metrics at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, server.server_port)


def proxy_metrics(proxy: Proxy) -> MetricValues:
    """Returns the current values of a proxy's messaging metrics."""
    statistics = proxy.statistics()

    def from_zero(labels: Iterable[str], counts: Mapping[str, int]) -> dict[str, float]:
        # Every label starts at 0, because Prometheus sees no increase in a counter that first appears at 1.
        return {label: counts.get(label, 0) for label in labels}

    return {
        "rollcast_live_peers": statistics.live_peers,
        "rollcast_minimal_peers": statistics.minimal_peers,
        "rollcast_peer_rejoins_total": statistics.rejoins,
        "rollcast_cached_messages": statistics.cached,
        "rollcast_dropped_messages_total": from_zero(_DROP_REASONS, statistics.dropped),
        "rollcast_messages_total": from_zero(("sent", "received"), statistics.messages),
        "rollcast_message_bytes_total": from_zero(("sent", "received"), statistics.bytes),
    }


def _family(name: str, value: float | Mapping[str, float]) -> Metric:
    description, label = METRICS[name]
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(name, description, labels=[label] if label else [])
    for labels, number in [([key], n) for key, n in value.items()] if isinstance(value, Mapping) else [([], value)]:
        family.add_metric(labels, number)
    return family
