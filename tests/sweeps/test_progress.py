"""The rules of a sweep, with scores that a formula gives."""

import json
import statistics
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcast.lifecycle.status import ComponentStatus, LastExit, Phase, Progress, Status
from rollcast.local.sweep_folder import SweepFolder
from rollcast.spec.sweep_status import SweepStatus
from rollcast.spec.timeline import Timeline
from rollcast.sweeps.progress import MAX_FAULTS, SweepProgress, retried
from rollcast.sweeps.summary import summary_of
from rollcast.sweeps.validation import parse_sweep
from tests.helpers.sweeps import RATE, RATES, ROUND, ended, nearness, play, sweep_document

STRATEGIES = [
    {"random": {"trials": 3}},
    {"halving": {"trials": 4, "factor": 2}},
    {"tpe": {"trials": 5, "startupTrials": 2, "batchSize": 2}},
    {"pbt": {"population": 3, "everySteps": 9 * ROUND}},
]


def killed(own_fault=False):
    last = LastExit(incarnation=1, how="exited", cause="failure", own_fault=own_fault, error="it broke", at="1")
    learner = ComponentStatus(state="Failed", incarnation=1, last_exit=last)
    return Status(phase=Phase.FAILED, reason="RestartLimit", message="killed", components={"job-learner-0": learner})


def summary(progress):
    return summary_of(progress.sweep, progress.status(0))


def fails_above(limit):
    return lambda training: "the loss is NaN" if training.algorithm.ppo.learning_rate > limit else nearness(training)


@settings(max_examples=30, deadline=None)
@given(st.sampled_from(STRATEGIES), st.integers(1, 5), st.integers(0, 3), st.randoms(use_true_random=False))
def test_parallelism_crashes_faults_and_the_order_of_finishing_change_nothing(strategy, parallelism, seed, random):
    fields, score = {"strategy": strategy, "seeds": [1, 2], "seed": seed}, fails_above(0.02)
    sweep = parse_sweep(sweep_document(parallelism=parallelism, **fields))
    progress, faults = SweepProgress(sweep, SweepStatus()), Counter()
    while progress.start_next() is not None or not progress.finished:
        assert len(progress.running) <= parallelism
        if random.random() < 0.2:
            progress = SweepProgress(sweep, SweepStatus.model_validate(progress.status(0).document()))
        if progress.running and (len(progress.running) == parallelism or random.random() < 0.7):
            index = random.choice(sorted(progress.running))
            training, fault = progress.job_of(index).spec.training, faults[index] < 3 and random.random() > 0.8
            faults[index] += fault
            progress.record(index, killed() if fault else ended(training, score(training)))
    assert summary(progress) == summary(play(sweep_document(**fields), score)[0])


def test_a_grid_has_every_combination_for_every_seed_whatever_the_order_of_the_parameters():
    parameters = {RATE: {"values": [1e-2, 1e-3]}, "training.network.hidden": {"values": [[4], [8, 8]]}}
    progress, jobs = play(sweep_document(parameters=parameters, strategy={"grid": {}}, seeds=[5, 7]))
    assert [(name, job.algorithm.ppo.learning_rate, job.network.hidden, job.seed) for name, job in jobs[3:5]] == [
        ("t001-seed7", 1e-2, [8, 8], 7),
        ("t002-seed5", 1e-3, [4], 5),
    ]
    best = progress.best()
    assert (len(jobs), best.name, best.score, best.mean_score) == (8, "t002-seed7", 0.07, pytest.approx(0.06))
    reordered = sweep_document(parameters=dict(reversed(parameters.items())), strategy={"grid": {}}, seeds=[5, 7])
    assert summary(play(reordered)[0]) == summary(progress)


def test_random_draws_are_fixed_by_the_sweeps_seed_and_cover_their_ranges():
    parameters = RATES | {
        "training.algorithm.ppo.epochs": {"min": 1, "max": 3},
        "training.env.kwargs.offset": {"min": 0, "max": 1},
    }
    _, jobs = play(sweep_document(parameters=parameters, strategy={"random": {"trials": 200}}))
    rates = [job.algorithm.ppo.learning_rate for _, job in jobs]
    assert rates[:2] == [0.0058853, 0.00187311]  # A later release must draw the same.
    assert 1e-5 <= min(rates) < 2e-5 and 5e-2 < max(rates) <= 1e-1 and 3e-4 < statistics.median(rates) < 3e-3
    assert min(Counter(job.algorithm.ppo.epochs for _, job in jobs)[epochs] for epochs in (1, 2, 3)) > 45
    assert len({job.env.kwargs["offset"] for _, job in jobs}) == 200
    assert play(sweep_document(parameters=parameters, seed=1))[1][0][1].algorithm.ppo.learning_rate != rates[0]


def test_halving_continues_the_best_third_with_no_step_repeated_and_no_schedule_stretched():
    progress, jobs = play(sweep_document(strategy={"halving": {}}))
    assert [job.last_step // ROUND for _, job in jobs] == [3] * 9 + [9] * 3 + [27]
    assert {job.steps for _, job in jobs} == {27 * ROUND}
    by_score = [name for name, job in sorted(jobs[:9], key=lambda pair: -nearness(pair[1]))]
    assert {name for name, _ in jobs[9:12]} == set(by_score[:3])
    assert jobs[-1][0] == progress.best().name == by_score[0]
    assert Counter(trial.phase for trial in progress.trials) == {"Stopped": 8, "Succeeded": 1}


def test_if_halvings_last_candidate_fails_then_the_next_best_is_trained_to_the_end():
    best, second = [
        name
        for name, _ in sorted(
            play(sweep_document(strategy={"halving": {}}))[1][:9], key=lambda pair: -nearness(pair[1])
        )
    ][:2]
    failures = ["the loss is NaN"]
    progress, jobs = play(
        sweep_document(strategy={"halving": {}}),
        lambda job: failures.pop() if failures and not job.stop_at_steps else nearness(job),
    )
    assert [name for name, _ in jobs[-2:]] == [best, second]
    assert (progress.best().name, progress.trials[progress.index_of(second)].steps) == (second, 27 * ROUND)


def test_pbt_forks_the_best_in_place_of_the_worst_and_its_winner_has_the_whole_schedule():
    parameters = RATES | {"training.network.hidden": {"values": [[4], [8]]}}
    document = sweep_document(parameters=parameters, strategy={"pbt": {"everySteps": ROUND}}, seeds=[1, 2])
    progress, jobs = play(document)
    assert len(jobs) == 27 * 8 * 2
    first = sorted(jobs[:16:2], key=lambda pair: -nearness(pair[1]))
    trials = {trial.name: trial for trial in progress.trials}
    assert [trials[name].steps for name, _ in first[-2:]] == [ROUND, ROUND]
    assert {trials[name].parent for name in ("t008-seed1", "t009-seed1")} <= {name for name, _ in first[:2]}
    for trial in filter(lambda trial: trial.parent, progress.trials):
        assert (trials[trial.parent].seed, trials[trial.parent].point[1]) == (trial.seed, trial.point[1])
        assert trials[trial.parent].steps > trial.fork_steps

    best = progress.best()
    assert best.mean_score > nearness(first[0][1]) + 0.01
    winner, trial = progress.whole_job_of(progress.index_of(best.name)).spec.training, trials[best.name]
    assert (winner.fork, winner.stop_at_steps, winner.seed) == (None, None, 2) and winner.changes
    while trial.parent:
        rates = [Timeline(winner).at(trial.fork_steps - back).algorithm.ppo.learning_rate for back in (0, 1)]
        assert rates == [trial.point[0], trials[trial.parent].point[0]]
        trial = trials[trial.parent]


def test_pbt_replaces_every_candidate_that_fails():
    progress, jobs = play(
        sweep_document(strategy={"pbt": {"everySteps": 14 * ROUND, "resampleProbability": 0}}), fails_above(1e-3)
    )
    assert sum(trial.phase == "Failed" for trial in progress.trials[:8]) > 2
    assert len(jobs) == 16


def test_tpe_gets_nearer_to_the_best_value_than_random_draws():
    _, jobs = play(sweep_document(strategy={"tpe": {"trials": 40}}))
    drawn = play(sweep_document(strategy={"random": {"trials": 40}}))[1]
    assert (
        statistics.median(nearness(job) for _, job in jobs[-20:])
        > statistics.median(nearness(job) for _, job in drawn) / 2
    )


def test_a_goal_of_minimize_picks_the_lowest_and_a_failed_trial_still_ranks_last():
    parameters, objective = {RATE: {"values": [0.1, 1e-3, 1e-4]}}, {"metric": "valueLoss", "goal": "minimize"}
    progress, jobs = play(
        sweep_document(parameters=parameters, strategy={"grid": {}}, objective=objective), fails_above(0.01)
    )
    assert (progress.best().name, jobs[0][1].status_metric, jobs[0][1].evaluation) == ("t002", "valueLoss", None)
    failed = summary(progress)["trials"][0]
    assert (failed["phase"], failed["score"], failed["message"]) == ("Failed", None, "the loss is NaN")


def test_values_that_do_not_go_together_fail_only_their_own_trial():
    parameters = {"training.rewardClip.min": {"values": [-1, 3]}, "training.rewardClip.max": {"values": [2]}}
    progress, _ = play(sweep_document(parameters=parameters, strategy={"grid": {}}))
    assert [(trial.phase, trial.message) for trial in progress.trials] == [
        ("Succeeded", None),
        ("Failed", "spec.training.rewardClip: has min above max"),
    ]


@pytest.mark.parametrize(
    ("status", "launches", "message", "reproducible"),
    [
        (killed(), MAX_FAULTS, "killed", False),
        (killed(own_fault=True), 1, "it broke", True),
        (Status(phase=Phase.FAILED, reason="DeadlineExceeded", message="too slow"), 1, "too slow", False),
        (Status(phase=Phase.FAILED, message="cannot write /run: full"), MAX_FAULTS, "cannot write /run: full", False),
        (Status(phase=Phase.SUCCEEDED, progress=Progress(steps=64)), 1, "it has no metric evalReturn at step 64", True),
    ],
)
def test_a_sweep_whose_trials_all_fail_says_why_and_can_start_again(status, launches, message, reproducible):
    progress = SweepProgress(parse_sweep(sweep_document(strategy={"random": {"trials": 1}})), SweepStatus())
    while (index := progress.start_next()) is not None:
        progress.record(index, status)
    last = progress.status(0)
    assert (last.phase, last.trials[0].launches, last.reproducible) == ("Failed", launches, reproducible)
    assert last.message == f"no candidate has succeeded. t000 failed: {message}"
    assert retried(last) == SweepStatus()


def test_each_trial_has_its_own_place_in_the_bucket_and_its_own_name_in_the_tracker():
    document = sweep_document(strategy={"random": {"trials": 1}})
    document["spec"]["job"] |= {"storage": {"url": "s3://runs/a/"}, "tracking": {"wandb": {}}}
    progress, _ = play(document)
    job, winner = progress.job_of(0).spec, progress.whole_job_of(0).spec
    assert (job.storage.url, job.tracking.run_name) == ("s3://runs/a/trials/t000", "sweep-t000")
    assert not (winner.storage and winner.storage.url)


def test_a_stored_sweep_goes_on_to_the_decisions_that_its_release_made():
    """The folder has a sweep in its second stage, and the summary with which it ended."""
    folder = Path(__file__).with_name("format-1")
    progress = SweepProgress(*SweepFolder(folder).read())
    while progress.start_next() is not None or progress.running:
        training = progress.job_of(index := min(progress.running)).spec.training
        progress.record(index, ended(training, nearness(training)))
    assert summary(progress) == json.loads((folder / "summary.json").read_text())
