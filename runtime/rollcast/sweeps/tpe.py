"""Asks Optuna's TPE for candidates. The study is built afresh from the scores each time, so it needs no storage."""

import warnings

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from rollcast.sweeps.space import Dimension, Point, Space


def suggest(space: Space, history: list[tuple[Point, float]], count: int, seed: int) -> list[Point]:
    """Takes each earlier candidate's point and loss, and returns `count` new points."""
    distributions = {one.path: _distribution(one) for one in space.dimensions}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            # The constant liar keeps the points of one batch apart.
            sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed, constant_liar=True)
        study = optuna.create_study(sampler=sampler, study_name="sweep")
        for point, loss in history:
            params = {one.path: int(x) if one.integer else x for one, x in zip(space.dimensions, point, strict=True)}
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=loss))
        asked = [study.ask(distributions).params for _ in range(count)]
    finally:
        optuna.logging.set_verbosity(verbosity)
    return [[one.nearest(params[one.path]) for one in space.dimensions] for params in asked]


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.values:
        return CategoricalDistribution(list(range(len(dimension.values))))
    if dimension.integer:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
