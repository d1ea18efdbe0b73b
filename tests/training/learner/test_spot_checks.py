"""Spot checks, with real rollouts."""

import os
from dataclasses import replace

import gymnasium
import pytest

from rollcast.envs.shard_state import resimulation_steps
from rollcast.training.learner import spot_checks
from rollcast.training.protocol import SpotCheckTask
from tests.helpers.reference import final_policy
from tests.helpers.toy_envs import Walk

LONG = {"steps": 9600}


def walk_with_true_randomness():
    return gymnasium.wrappers.TransformReward(Walk(), lambda reward: reward + os.urandom(1)[0] / 1e6)


def watch_checks(job, alter=lambda result: replace(result, seconds=0)):
    checks = []

    def watch(task, result):
        if not isinstance(task, SpotCheckTask):
            return result
        checks.append(task)
        return alter(result)

    job.pool.alter = watch
    return checks


@pytest.fixture(autouse=True)
def only_steps_limit_the_checks(monkeypatch):
    monkeypatch.setattr(spot_checks, "_MIN_SECONDS", 0)


def test_checks_repeat_at_most_a_hundredth_of_the_steps_and_change_nothing(start):
    job = start(**LONG)
    checks = watch_checks(job)
    assert job.run() == final_policy(job.document)
    repeated = sum(2 * check.steps + resimulation_steps(check.original.shard_state or []) for check in checks)
    assert 32 < repeated <= 96
    assert job.report.not_reproducible is None


def test_a_slow_check_puts_the_next_one_off(start):
    job = start(**LONG)
    checks = watch_checks(job, lambda result: replace(result, seconds=100))
    job.run()
    assert len(checks) == 1


@pytest.mark.parametrize("enabled", [True, False])
def test_randomness_that_no_seed_sets_is_found_unless_checks_are_off(start, enabled):
    job = start(steps=1920, env={"factory": f"{__name__}:walk_with_true_randomness"}, spotChecks=enabled)
    checks = watch_checks(job)
    job.pool._worker._collect = _without_moves(job.pool._worker)
    job.run()
    assert len(checks) == enabled
    assert ("spot check" in (job.report.not_reproducible or "")) == enabled


def _without_moves(worker):
    """The fake pool moves every shard in every round, which would show the randomness by itself."""
    collect = worker._collect
    return lambda task, policy: collect(replace(task, shard_state=None) if task.round else task, policy)
