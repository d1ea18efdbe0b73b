"""A run from its start to its end: open the run folder, resume or start afresh, train, and write the final policy."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rollcast import job_warnings
from rollcast.algorithms.policy_set import PolicySet
from rollcast.envs.factory import EnvConfig
from rollcast.envs.shards import ShardConfig
from rollcast.envs.spec import EnvSpec, group_agents
from rollcast.errors import UnfixableError
from rollcast.interfaces import ActorPool
from rollcast.lifecycle.exit_codes import STOP_SIGNALS, TERMINATED_EXIT_CODE
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.spec.job import TrainingJob
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.telemetry.metrics_file import MetricsFile
from rollcast.telemetry.prometheus import PrometheusExporter
from rollcast.training.learner.checkpointer import Checkpointer
from rollcast.training.learner.metrics_logger import MetricsLogger
from rollcast.training.learner.reporter import Reporter
from rollcast.training.learner.resume import resume
from rollcast.training.learner.run_storage import RunStorage
from rollcast.training.learner.setup import allow_user_imports, learner_fingerprint
from rollcast.training.learner.state import TrainingState
from rollcast.training.learner.trainer import StoppedError, Trainer
from rollcast.training.learner.warm_start import warm_start
from rollcast.training.parallel.leader import Followers


def shard_config(training: Training) -> ShardConfig:
    """Returns what actors need to know of the job in order to build its shards."""
    return ShardConfig(
        EnvConfig(**training.env.model_dump()), training.seed, training.envs_per_shard, training.rollout_steps
    )


def initial_state(
    training: Training, env_spec: EnvSpec, fingerprint: dict[str, str], dist: DistContext = SINGLE_LEARNER
) -> TrainingState:
    """Returns the state of a new run, in an environment that `env_spec` describes."""
    wanted = [(policy.name, policy.agents) for policy in training.agents.policies]
    policies = PolicySet(training, group_agents(env_spec, wanted, share=training.agents.share), dist)
    if training.initial_policy:
        warm_start(policies, training.initial_policy)
    return TrainingState(training, policies, fingerprint)


@dataclass(frozen=True)
class Learner:
    """A learner that holds the run folder. Get it from `Learner.open`, and then call `train` with a pool of actors."""

    training: Training
    dist: DistContext
    fingerprint: dict[str, str]
    reporter: Reporter
    storage: RunStorage
    metrics_file: MetricsFile
    resumed: TrainingState | None
    """The state in the newest checkpoint, or None for a new run."""

    @classmethod
    @contextmanager
    def open(
        cls, job: TrainingJob, folder: Path, group: str, reporter: Reporter, dist: DistContext
    ) -> Iterator["Learner"]:
        """Takes the run folder over for the `with` block, and loads its newest checkpoint if it has one."""
        training = job.spec.training
        assert training
        with job_warnings.reported_to(reporter.warn), closing(RunStorage.open(job, folder, group, reporter)) as storage:
            fingerprint = learner_fingerprint(dist)
            allow_user_imports(training)
            resumed = resume(training, storage.fence, fingerprint, dist, reporter.warn)
            with closing(MetricsFile.open(storage.fence, resumed.policies.steps if resumed else 0)) as metrics_file:
                yield cls(training, dist, fingerprint, reporter, storage, metrics_file, resumed)

    def train(self, pool: ActorPool, env_spec: EnvSpec, followers: Followers, exporter: PrometheusExporter) -> int:
        """Runs the trainer, and then writes the final policy and the curve. Returns the process's exit code."""
        storage, reporter = self.storage, self.reporter
        state = self.resumed or initial_state(self.training, env_spec, self.fingerprint, self.dist)
        if not state.finished:
            for name, fingerprint in followers.gather(state.policies, reporter.set_note).items():
                state.reproducibility.check_follower(name, fingerprint)

        # It runs the user's code, so it comes before our signal handlers, which must win over any that this sets.
        state.scheduler.start()
        state.stopwatch.start()
        logger = MetricsLogger(state, self.metrics_file, reporter)
        checkpointer = Checkpointer(state, storage, logger)
        exporter.add(logger.prometheus_values)
        exporter.add(lambda: {"rollcast_checkpoint_age_seconds": checkpointer.age})
        exporter.add(lambda: {"rollcast_upload_lag_seconds": storage.upload_lag})
        reporter.mark_started()
        logger.report_progress()

        stop = _stop_on_signals()
        try:
            final = Trainer(state, pool, checkpointer, logger, reporter, followers, stop.is_set).run()
        except Exception as error:
            storage.write_curve()
            with suppress(UnfixableError):
                storage.wait_for_upload(stopping=lambda: True)
            if isinstance(error, StoppedError):
                return TERMINATED_EXIT_CODE
            raise
        storage.write_curve()
        storage.write_policy(filenames.POLICY, final)
        if not storage.wait_for_upload(stopping=stop.is_set):
            return TERMINATED_EXIT_CODE
        followers.dismiss()
        return 0


def _stop_on_signals() -> threading.Event:
    """Returns an event that SIGTERM and SIGINT set. Only the main thread can ask for that."""
    stop = threading.Event()
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: stop.set())
    return stop
