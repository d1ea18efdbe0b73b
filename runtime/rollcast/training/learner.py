"""The learner's process: it takes the run folder, resumes if it can, meets its actors and trains."""

import os
import resource
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.lifecycle import variables
from rollcast.lifecycle.notes import Report
from rollcast.messaging.proxy import Proxy
from rollcast.spec.fault_tolerance import FaultTolerance
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import dump_job, load_job
from rollcast.spec.problems import JobError
from rollcast.storage import layout
from rollcast.telemetry.metrics import Metrics, proxy_readings
from rollcast.training.course import Course
from rollcast.training.crew import Crew, JobFailedError
from rollcast.training.journal import keep_reporting, warn
from rollcast.training.orders import Briefing


def run_learner(report: Report) -> int:
    job_file, folder = Path(os.environ[variables.JOB_FILE]), Path(os.environ[variables.RUN_DIR])
    job = _read_job(job_file)
    training = job.spec.training
    assert training
    _allow_many_connections()
    metrics = Metrics()
    metrics.serve()
    keep_reporting(report)

    with closing(Course(job, folder, os.environ[variables.GROUP], report)) as course:
        if job_file != folder / layout.JOB:
            course.archive.fence.write(layout.JOB, dump_job(job).encode())
        with _join(job.spec.fault_tolerance, report) as proxy:
            metrics.add(lambda: proxy_readings(proxy))
            briefing = Briefing(course.layout, training.task_timeout_seconds)
            crew = Crew(proxy, report.incarnation, job.spec, briefing, partial(warn, report))
            everyone = training.wait_for_all_actors and not course.resumed
            return course.run(crew, crew.muster(everyone=everyone, note=partial(setattr, report, "note")), metrics.add)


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
