"""The learner's process: it takes the run folder, resumes if it can, meets its actors and trains."""

import os
import resource
import signal
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from rollcast.envs.cast import regroup
from rollcast.envs.factory import Recipe, import_from_working_directory
from rollcast.envs.shard import Layout
from rollcast.errors import UnfixableError
from rollcast.lifecycle import variables
from rollcast.lifecycle.exit_codes import TERMINATED_EXIT_CODE
from rollcast.lifecycle.notes import Report
from rollcast.messaging.proxy import Proxy
from rollcast.spec.fault_tolerance import FaultTolerance
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import dump_job, load_job
from rollcast.spec.problems import JobError
from rollcast.spec.training import NAIVE_COMMANDER
from rollcast.storage import layout
from rollcast.storage.fence import Fence
from rollcast.telemetry.figures import FigureLog
from rollcast.telemetry.metrics import Metrics, proxy_readings
from rollcast.training.crew import Crew, JobFailedError
from rollcast.training.journal import Journal, keep_reporting, warn
from rollcast.training.loop import StoppedError, Surroundings
from rollcast.training.modes import AsyncLoop, SyncLoop
from rollcast.training.orders import Briefing
from rollcast.training.resume import resume
from rollcast.training.state import TrainingState
from rollcast.training.torch_fingerprint import learning_fingerprint


def run_learner(report: Report) -> int:
    job_file, folder = Path(os.environ[variables.JOB_FILE]), Path(os.environ[variables.RUN_DIR])
    job = _read_job(job_file)
    training = job.spec.training
    assert training
    torch.set_num_threads(training.threads)
    _allow_many_connections()
    metrics = Metrics()
    metrics.serve()
    keep_reporting(report)

    fence = Fence(folder, os.environ[variables.GROUP], report.incarnation)
    fingerprint = learning_fingerprint()
    state = resume(training, fence, fingerprint, report)
    if job_file != folder / layout.JOB:
        fence.write(layout.JOB, dump_job(job).encode())
    figures = FigureLog(fence, state.steps if state else 0)

    with _join(job.spec.fault_tolerance, report) as proxy:
        metrics.add(lambda: proxy_readings(proxy))
        recipe = Recipe(**training.env.model_dump())
        shape = Layout(recipe, training.seed, training.envs_per_shard, training.rollout_steps)
        briefing = Briefing(shape, training.task_timeout_seconds)
        crew = Crew(proxy, report.incarnation, job.spec, briefing, partial(warn, report))
        cast = crew.muster(everyone=training.wait_for_all_actors and not state, note=partial(setattr, report, "note"))
        report.started, report.note = True, ""
        if state is None:
            policies = [(policy.name, policy.agents) for policy in training.agents.policies]
            state = TrainingState(training, regroup(cast, policies, share=training.agents.share), fingerprint)
        if training.commander.name != NAIVE_COMMANDER:
            import_from_working_directory()
        journal, stop = Journal(report, state, figures), threading.Event()
        surroundings = Surroundings(recipe, fence, crew, report, fingerprint, stop.is_set)
        loop = (SyncLoop if training.mode == "sync" else AsyncLoop)(surroundings, state, journal)
        metrics.add(journal.readings)
        metrics.add(loop.readings)

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        try:
            loop.run()
        except StoppedError:
            return TERMINATED_EXIT_CODE
    return 0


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
