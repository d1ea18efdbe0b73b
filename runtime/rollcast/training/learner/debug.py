"""`--debug`: a whole job in this one process, with the same trainer and so the same weights."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from rollcast.envs.factory import import_from_working_directory
from rollcast.envs.probe import probe
from rollcast.lifecycle.reports import Report
from rollcast.models.dist_context import DistContext
from rollcast.spec.job import TrainingJob
from rollcast.telemetry.prometheus import PrometheusExporter
from rollcast.training.learner.learner import Learner, shard_config
from rollcast.training.learner.reporter import Reporter
from rollcast.training.learner.setup import memory_limits, set_up_device
from rollcast.training.memory_limit import process_memory
from rollcast.training.parallel.followers import NO_FOLLOWERS
from rollcast.training.pool.inline import InlineActorPool
from rollcast.training.software import loaded_software


def run_in_process(job: TrainingJob, folder: Path, group: str, report: Report, should_stop: Callable[[], bool]) -> int:
    """Returns the learner's exit code. The environment's errors pass through, for the debugger."""
    assert job.spec.training
    dist, config = DistContext(set_up_device(job.spec.training)), shard_config(job.spec.training)
    with Learner.open(job, folder, group, Reporter(report), dist) as learner:
        import_from_working_directory()
        with closing(InlineActorPool(config, all_at_once=job.spec.training.mode == "async")) as pool:
            memory = memory_limits(dist, process_memory(), 1)
            env_spec = probe(config)
            exporter, software = PrometheusExporter(), loaded_software()
            return learner.train(pool, env_spec, NO_FOLLOWERS, exporter, memory, software, should_stop)
