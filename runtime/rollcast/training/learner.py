"""A learner's process. Learner 0 takes the run folder, resumes if it can, meets its actors and trains."""

import os
import resource
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from rollcast.algorithms.seat import Seat
from rollcast.errors import UnfixableError
from rollcast.lifecycle import variables
from rollcast.lifecycle.reports import Report
from rollcast.messaging.proxy import Proxy
from rollcast.spec.fault_tolerance import FaultTolerance
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import dump_job, load_job
from rollcast.spec.problems import JobError
from rollcast.storage import filenames
from rollcast.telemetry.prometheus import PrometheusExporter, proxy_metrics
from rollcast.training.course import Course
from rollcast.training.crew import Crew, JobFailedError
from rollcast.training.follower import follow
from rollcast.training.journal import keep_reporting, warn
from rollcast.training.leading import Followers, RealFollowers
from rollcast.training.orders import Briefing
from rollcast.training.partners import Partners
from rollcast.training.seating import prepare_torch, take_seat
from rollcast.training.start_over import attempt


def run_learner(report: Report) -> int:
    job = _read_job(Path(os.environ[variables.JOB_FILE]))
    training, policy = job.spec.training, job.spec.fault_tolerance
    assert training
    metrics = PrometheusExporter()
    metrics.serve()
    rank = int(os.environ[variables.COMPONENT_NAME].rpartition("-")[2])
    if not rank:
        _allow_many_connections()
        keep_reporting(report)
    device = prepare_torch(training, rank)
    if job.spec.learner.replicas == 1:
        return _lead(job, Seat(device), Followers(), report, metrics)
    partners = Partners(job.spec, rank, device, report)
    if rank:
        follow(training, partners, take_seat(training, partners))
    return _lead(job, partners, RealFollowers(partners, policy), report, metrics)


def _lead(job: TrainingJob, seat: Seat, followers: Followers, report: Report, metrics: PrometheusExporter) -> int:
    training, folder = job.spec.training, Path(os.environ[variables.RUN_DIR])
    assert training
    with closing(Course(job, folder, os.environ[variables.GROUP], report, seat)) as course:
        if Path(os.environ[variables.JOB_FILE]) != folder / filenames.JOB:
            course.archive.fence.write(filenames.JOB, dump_job(job).encode())
        with _join(job.spec.fault_tolerance, report) as proxy:
            metrics.add(lambda: proxy_metrics(proxy))
            briefing = Briefing(course.layout, training.task_timeout_seconds)
            crew = Crew(proxy, (report.incarnation, attempt()), seat, job.spec, briefing, partial(warn, report))
            everyone = training.wait_for_all_actors and not course.resumed
            cast = crew.muster(everyone=everyone, note=partial(setattr, report, "note"))
            return course.run(crew, followers, cast, metrics.add)


def _read_job(path: Path) -> TrainingJob:
    try:
        return load_job(path)
    except JobError as error:
        raise UnfixableError(f"this release of the runtime cannot read the job: {error}") from None


def _join(policy: FaultTolerance, report: Report) -> Proxy:
    report.note = f"waiting for {policy.minimal_peers} actor(s)"
    try:
        # Whatever the job's policy, the dispatcher hands work out again itself, and the supervisor decides who stays.
        return Proxy(
            expected_peers={"actor": policy.minimal_peers, "evaluator": 0},
            enable_rejoin=True,
            enable_message_cache_for_rejoin=False,
            timeout=policy.startup_timeout_seconds,
        )
    except TimeoutError as error:
        raise JobFailedError(f"startupTimeoutSeconds has passed: {error}") from None


def _allow_many_connections() -> None:
    """Each peer takes about five file descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else min(hard, 65536)), hard))
