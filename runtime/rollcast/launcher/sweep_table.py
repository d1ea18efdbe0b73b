"""The texts and the table that describe a sweep, on this machine or on a cluster."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from rollcast.launcher.console import format_metric, pluralize
from rollcast.spec.paths import short_path
from rollcast.spec.sweep import TrainingSweep
from rollcast.spec.sweep_status import Trial, TrialPhase
from rollcast.sweeps.candidates import candidates_of, standings
from rollcast.sweeps.space import Space
from rollcast.sweeps.strategies import planned_candidates

_MAX_VALUE = 24


def describe_sweep(sweep: TrainingSweep) -> str:
    """Returns a summary such as "grid search over 1 parameter, with 9 trials of up to 30,000 steps, 2 at a time"."""
    spec = sweep.spec
    assert spec.job.training
    trials = planned_candidates(spec, Space(spec.parameters)) * len(spec.seeds or [0])
    names = {"pbt": "population-based training", "halving": "successive halving", "tpe": "TPE search"}
    return (
        f"{names.get(spec.strategy.name, f'{spec.strategy.name} search')} over "
        f"{pluralize(len(spec.parameters), 'parameter')}, with {pluralize(trials, 'trial')} "
        f"of up to {spec.job.training.total_steps:,} steps, {spec.parallelism} at a time"
    )


def describe_values(values: Mapping[str, Any]) -> str:
    """Returns a candidate's parameters on one line, such as "ppo.learningRate=0.001 ppo.epochs=4"."""
    return " ".join(f"{short_path(path)}={_format_value(value)}" for path, value in values.items())


def trial_table(
    sweep: TrainingSweep, trials: Sequence[Trial], max_rows: int, live_steps: Mapping[str, int] | None = None
) -> Table:
    """Lists the running trials, and then the others from the best down. `live_steps` has the running ones' steps."""
    space, several = Space(sweep.spec.parameters), len(sweep.spec.seeds or ()) > 1
    rows = [
        (trial, one.score) for one in standings(candidates_of(trials), sweep.spec.objective) for trial in one.trials
    ]
    rows.sort(key=lambda row: row[0].phase is not TrialPhase.RUNNING)
    table = Table(box=None, pad_edge=False, caption_justify="left")
    table.caption = f"and {len(rows) - max_rows:,} more" if len(rows) > max_rows else None
    for heading in ("trial", "phase"):
        table.add_column(heading, no_wrap=True)
    numbers = ["steps", sweep.spec.objective.metric, *(["mean"] if several else [])]
    for heading in numbers:
        table.add_column(Text(heading), justify="right", no_wrap=True)
    for dimension in space.dimensions:
        table.add_column(Text(short_path(dimension.path)), justify="right", overflow="fold")
    if forks := any(trial.parent for trial, _ in rows[:max_rows]):
        table.add_column("fork of", no_wrap=True)
    for trial, mean in rows[:max_rows]:
        scores = ["" if score is None else format_metric(score) for score in (trial.score, mean)[: 1 + several]]
        steps, values = (live_steps or {}).get(trial.name, trial.steps), space.values(trial.point).values()
        cells = [trial.name, trial.phase.value, f"{steps:,}", *scores, *map(_format_value, values)]
        table.add_row(*map(Text, [*cells, *([trial.parent or ""] if forks else [])]))
    return table


def _format_value(value: Any) -> str:
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value, separators=(",", ":"))
    return text if len(text) <= _MAX_VALUE else f"{text[: _MAX_VALUE - 3]}..."
