"""The start-up of a learner's process, in order. Learner 0 runs the job, and any others only share its updates."""

import os
import resource
from contextlib import suppress
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.extras import require_torch
from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import Report
from rollcast.messaging.proxy import Proxy
from rollcast.models.dist_context import DistContext
from rollcast.spec.fault_tolerance import FaultTolerance
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import dump_job, load_job
from rollcast.spec.problems import JobError
from rollcast.storage import filenames
from rollcast.telemetry.prometheus import PrometheusExporter, proxy_metrics
from rollcast.training.errors import JobFailedError
from rollcast.training.learner.learner import Learner, shard_config
from rollcast.training.learner.reporter import Reporter
from rollcast.training.learner.setup import allow_user_imports, learner_fingerprint, memory_limits, set_up_device
from rollcast.training.parallel.followers import NO_FOLLOWERS, Followers
from rollcast.training.parallel.reexec import reexec_count
from rollcast.training.pool.remote import RemoteActorPool
from rollcast.training.protocol import WorkerConfig


def run_learner(report: Report) -> int:
    """Runs a learner, and returns its exit code."""
    job = _read_job(Path(os.environ[variables.JOB_FILE]))
    training, reporter, exporter = job.spec.training, Reporter(report), PrometheusExporter()
    assert training
    exporter.serve()
    rank = int(os.environ[variables.COMPONENT_NAME].rpartition("-")[2])
    if rank == 0:
        _allow_many_connections()
        reporter.start_publishing()
    device = set_up_device(training, rank)
    if job.spec.learner.replicas == 1:
        return _lead(job, DistContext(device), NO_FOLLOWERS, reporter, exporter)

    require_torch("it has several learners")
    from rollcast.training.parallel.follower import follow
    from rollcast.training.parallel.group import LearnerGroup
    from rollcast.training.parallel.leader import RemoteFollowers

    group = LearnerGroup.connect(job.spec, rank, device, report)
    if rank > 0:
        fingerprint = learner_fingerprint(training, group)
        allow_user_imports(training)
        follow(training, group, fingerprint)  # It never returns.
    return _lead(job, group, RemoteFollowers(group, job.spec.fault_tolerance), reporter, exporter)


def _lead(
    job: TrainingJob, dist: DistContext, followers: Followers, reporter: Reporter, exporter: PrometheusExporter
) -> int:
    """Learner 0 takes the run folder, resumes if it can, waits for its actors, and trains."""
    training, folder = job.spec.training, Path(os.environ[variables.RUN_DIR])
    assert training
    with Learner.open(job, folder, os.environ[variables.GROUP], reporter, dist) as learner:
        if Path(os.environ[variables.JOB_FILE]) != folder / filenames.JOB:
            learner.storage.fence.write(filenames.JOB, dump_job(job).encode())
        with _connect_to_actors(job.spec.fault_tolerance, reporter) as proxy:
            config = WorkerConfig(shard_config(training), training.task_timeout_seconds)
            pool = RemoteActorPool(proxy, (reporter.incarnation, reexec_count()), job.spec, config, dist, reporter.warn)
            exporter.add(lambda: {**proxy_metrics(proxy), "rollcast_models_sent_total": pool.weights_sent})
            everyone = training.wait_for_all_actors and not learner.resumed
            env_spec = pool.wait_for_actors(everyone=everyone, set_note=reporter.set_note)
            memory = memory_limits(dist, pool.actor_memory, job.spec.actor.replicas)
            return learner.train(pool, env_spec, followers, exporter, memory, pool.actor_software)


def _read_job(path: Path) -> TrainingJob:
    try:
        return load_job(path)
    except JobError as error:
        raise UnfixableError(f"this release of the runtime cannot read the job: {error}") from None


def _connect_to_actors(fault_tolerance: FaultTolerance, reporter: Reporter) -> Proxy:
    reporter.set_note(f"waiting for {fault_tolerance.minimal_peers} actor(s)")
    try:
        # These ignore the job's policy, because the pool retries tasks itself, and the supervisor decides who stays.
        return Proxy(
            expected_peers={"actor": fault_tolerance.minimal_peers, "evaluator": 0},
            enable_rejoin=True,
            enable_message_cache_for_rejoin=False,
            timeout=fault_tolerance.startup_timeout_seconds,
        )
    except TimeoutError as error:
        raise JobFailedError(f"startupTimeoutSeconds has passed: {error}") from None


def _allow_many_connections() -> None:
    """Raises the limit on open files: each peer takes about five, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else min(hard, 65536)), hard))
