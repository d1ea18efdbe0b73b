from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from rollcast.envs.probe import describe_env
from rollcast.lifecycle.reports import Report
from rollcast.models.dist_context import SINGLE_LEARNER
from rollcast.policies.policy_file import encode_policy
from rollcast.spec.loader import job_from
from rollcast.storage.checkpoints import checkpoint_paths
from rollcast.training.learner.checkpointer import Checkpointer
from rollcast.training.learner.learner import Learner, initial_state, shard_config
from rollcast.training.learner.metrics_logger import MetricsLogger
from rollcast.training.learner.reporter import Reporter
from rollcast.training.learner.setup import set_up_device
from rollcast.training.learner.trainer import Trainer
from rollcast.training.parallel.followers import NO_FOLLOWERS
from tests.helpers.reference import walk_training
from tests.training.learner.fake_pool import FakePool

SMALL = {"shards": 2, "steps": 96, "checkpoint": {"everySeconds": 10**6, "keep": 100}}


@pytest.fixture
def start(tmp_path):
    """Opens a learner on the same run folder each time, as a restart would. Its `run()` returns the policy's bytes."""
    with ExitStack() as stack:

        def start(**changes):
            stack.close()
            document = walk_training(**SMALL | changes)
            job, report = job_from({"training": document}), Report(incarnation=1)
            training, reporter = job.spec.training, Reporter(report)
            set_up_device(training)
            learner = stack.enter_context(Learner.open(job, tmp_path, "run", reporter, SINGLE_LEARNER))
            config = shard_config(training)
            state = learner.resumed or initial_state(training, describe_env(config.env), learner.fingerprint)
            state.scheduler.start()
            logger, pool = MetricsLogger(state, learner.metrics_file, reporter), FakePool(config)
            checkpointer = Checkpointer(state, learner.storage, logger)
            job = SimpleNamespace(document=document, state=state, pool=pool, report=report, stop=lambda: False)
            trainer = Trainer(state, pool, checkpointer, logger, reporter, NO_FOLLOWERS, lambda: job.stop())
            job.run = lambda: encode_policy(trainer.run(), config.env)
            job.learner = learner
            job.saved = lambda: [int(path.stem) for path in checkpoint_paths(tmp_path)]
            return job

        yield start
