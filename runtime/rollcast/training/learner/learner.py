"""A run from its start to its end: open the run folder, resume or start afresh, train, and write the final policy."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from rollcast import job_warnings
from rollcast.algorithms.policy_set import PolicySet
from rollcast.envs.factory import EnvConfig
from rollcast.envs.scripted import is_script
from rollcast.envs.shards import ShardConfig
from rollcast.envs.spec import EnvSpec
from rollcast.errors import UnfixableError
from rollcast.interfaces import ActorPool
from rollcast.lifecycle.exit_codes import DUPLICATE_SIGNAL_SECONDS, STOP_SIGNALS, STOPPING_MESSAGE, TERMINATED_EXIT_CODE
from rollcast.models.dist_context import SINGLE_LEARNER, DistContext
from rollcast.spec.job import TrainingJob
from rollcast.spec.training import Training
from rollcast.storage import filenames
from rollcast.storage.checkpoints import checkpoint_paths
from rollcast.telemetry.metrics_file import MetricsFile
from rollcast.telemetry.prometheus import PrometheusExporter
from rollcast.training.learner.checkpointer import Checkpointer
from rollcast.training.learner.fork import save_fork, start_fork
from rollcast.training.learner.input_spaces import spaces_for_job
from rollcast.training.learner.memory_estimate import MemoryLimits, refuse_if_too_large
from rollcast.training.learner.metrics_logger import MetricsLogger
from rollcast.training.learner.network_summary import describe_networks
from rollcast.training.learner.provenance import record_provenance
from rollcast.training.learner.reporter import Reporter
from rollcast.training.learner.resume import resume
from rollcast.training.learner.roles import assign_roles, uses_saved_states
from rollcast.training.learner.run_storage import RunStorage
from rollcast.training.learner.setup import allow_user_imports, learner_fingerprint, warn_of_missing_gpu
from rollcast.training.learner.state import TrainingState
from rollcast.training.learner.tracking import Trackers
from rollcast.training.learner.trainer import StoppedError, Trainer
from rollcast.training.learner.warm_start import find_sources, warm_start
from rollcast.training.parallel.followers import Followers
from rollcast.training.software import Software


def shard_config(training: Training) -> ShardConfig:
    """Returns what actors need to know of the job in order to build its shards."""
    env, settings = EnvConfig(**training.env.model_dump()), training.algorithm.settings
    sizes = training.envs_per_shard, training.rollout_steps
    extras = settings.needs_indices, bool(settings.hindsight_settings)
    # Trying the methods takes steps, which a simulator with side effects must be spared.
    env_state = "never" if training.env_state == "auto" and not training.spot_checks else training.env_state
    players = [policy.scripted for policy in training.agents.policies if policy.scripted]
    players += filter(is_script, training.evaluation.opponents or () if training.evaluation else ())
    return ShardConfig(env, training.seed, *sizes, *extras, env_state, tuple(players))


def initial_state(
    training: Training,
    env_spec: EnvSpec,
    fingerprint: dict[str, str],
    dist: DistContext = SINGLE_LEARNER,
    memory: MemoryLimits | None = None,
) -> TrainingState:
    """Returns the state of a new run, in an environment that `env_spec` describes."""
    env_spec = assign_roles(env_spec, training)
    sources = find_sources(training, env_spec)
    env_spec = spaces_for_job(env_spec, training, {index: source.spaces for index, source in sources.items()})
    if memory:
        refuse_if_too_large(training, env_spec, memory)
    policies = PolicySet(training, env_spec, dist)
    warm_start(policies, sources)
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
    trackers: Trackers
    resumed: TrainingState | None
    """The state in the newest checkpoint, or in that of a new fork's parent. None for any other new run."""

    @classmethod
    @contextmanager
    def open(
        cls, job: TrainingJob, folder: Path, group: str, reporter: Reporter, dist: DistContext
    ) -> Iterator["Learner"]:
        """Takes the run folder over for the `with` block, and loads its newest checkpoint if it has one."""
        training = job.spec.training
        assert training
        with job_warnings.reported_to(reporter.warn), closing(RunStorage.open(job, folder, group, reporter)) as storage:
            fingerprint = learner_fingerprint(training, dist)
            allow_user_imports(training)
            resumed = resume(training, storage.fence, fingerprint, dist, reporter.warn)
            if training.fork and not resumed:
                resumed = start_fork(training, storage, fingerprint, dist)
            steps, latest = (resumed.policies.steps, resumed.evaluations.latest) if resumed else (0, None)
            with (
                closing(MetricsFile.open(storage.fence, steps, latest.steps if latest else 0)) as metrics_file,
                closing(Trackers.start(job, storage.fence, group, reporter)) as trackers,
            ):
                yield cls(training, dist, fingerprint, reporter, storage, metrics_file, trackers, resumed)

    def train(
        self,
        pool: ActorPool,
        env_spec: EnvSpec,
        followers: Followers,
        exporter: PrometheusExporter,
        memory: MemoryLimits,
        actor_software: Software,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> int:
        """Runs the trainer, and then writes the final policy and the curve. Returns the process's exit code.

        `should_stop` is asked between updates, and true acts like SIGTERM.
        """
        storage, reporter = self.storage, self.reporter
        reporter.set_note("")
        state = self.resumed or initial_state(self.training, env_spec, self.fingerprint, self.dist, memory)
        if self.resumed:  # The environment may have gained or lost its methods, above all in a fork.
            state.policies.set_saves_state(uses_saved_states(env_spec, self.training))
        if self.training.fork and not checkpoint_paths(storage.fence.folder):
            save_fork(state, env_spec, storage)
        self._announce(state)
        if not state.finished:
            for name, fingerprint in followers.gather(state.policies, reporter.set_note).items():
                state.reproducibility.check_follower(name, fingerprint)
        if not state.reproducibility.not_reproducible:
            pool.prefer(state.reproducibility.fingerprint)

        # It runs the user's code, so it comes before our signal handlers, which must win over any that this sets.
        state.scheduler.start()
        if not state.finished:
            record_provenance(storage.fence, state.policies.steps, actor_software)
        state.stopwatch.start()
        logger = MetricsLogger(state, self.metrics_file, reporter)
        checkpointer = Checkpointer(state, storage, logger)
        exporter.add(logger.prometheus_values)
        exporter.add(lambda: {"rollcast_checkpoint_age_seconds": checkpointer.age})
        exporter.add(lambda: {"rollcast_upload_lag_seconds": storage.upload_lag})
        reporter.mark_started()
        logger.report_progress()

        stop = _stop_on_signals()
        trainer = Trainer(
            state, pool, checkpointer, logger, reporter, followers, lambda: stop.is_set() or should_stop()
        )
        try:
            final = trainer.run()
        except Exception as error:
            with suppress(UnfixableError, OSError):
                self.metrics_file.fill_in_evaluations()
            storage.write_curve()
            with suppress(UnfixableError):
                storage.wait_for_upload(stopping=lambda: True)
            self.trackers.finish("stopped" if isinstance(error, StoppedError) else "failed")
            if isinstance(error, StoppedError):
                return TERMINATED_EXIT_CODE
            raise
        self.metrics_file.fill_in_evaluations()
        storage.write_curve()
        storage.write_policy(filenames.POLICY, final)
        if not storage.wait_for_upload(stopping=stop.is_set):
            return TERMINATED_EXIT_CODE
        logger.warn_of_missing_metric()
        self.trackers.finish("finished")
        followers.dismiss()
        return 0

    def _announce(self, state: TrainingState) -> None:
        self.reporter.announce(describe_networks(state, self.dist))
        warn_of_missing_gpu(self.training, self.dist)
        if state.finished:
            self.reporter.announce(
                f"The run has already finished, at step {state.policies.steps:,}: nothing is trained."
            )


def _stop_on_signals() -> threading.Event:
    """Returns an event that SIGTERM and SIGINT set. Only the main thread can ask for that."""
    stop, first_at = threading.Event(), []

    def on_signal(number: int, frame: FrameType | None) -> None:
        first_at.append(time.monotonic())
        # With `--debug` there is no supervisor to answer Ctrl-C, or to end a learner that is stuck.
        if number == signal.SIGINT and stop.is_set() and first_at[-1] - first_at[0] > DUPLICATE_SIGNAL_SECONDS:
            raise KeyboardInterrupt
        if number == signal.SIGINT and not stop.is_set():
            os.write(2, f"\n{STOPPING_MESSAGE}\n".encode())
        stop.set()

    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            signal.signal(number, on_signal)
    return stop
