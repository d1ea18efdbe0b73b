"""The report's tables, as CSV and as Markdown. Names and settings stay text in both."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from rollcast.telemetry.report.experiments import Experiment
from rollcast.telemetry.report.statistics import Estimate
from rollcast.telemetry.runs import Run

Cell = str | int | float | None


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[Cell]]

    @property
    def lines(self) -> list[Sequence[Cell]]:
        return [self.headings, *self.rows]


def results_table(experiments: Sequence[Experiment], metric: str, *, readable: bool) -> Table:
    """Has a row for each experiment. If `readable`, an estimate is one rounded text, and otherwise three numbers."""
    if readable:
        results = [f"mean {metric} (95% interval)", "interquartile mean (95% interval)"]
    else:
        results = ["metric", "mean", "meanLow", "meanHigh", "iqm", "iqmLow", "iqmHigh"]
    counts = ["runs", "failed"] if any(one.failed for one in experiments) or not readable else ["runs"]
    table = Table(["experiment", *experiments[0].settings, *counts, "steps", *results], [])
    for one in experiments:
        estimates = one.mean, one.interquartile_mean
        cells: list[Cell] = [*map(format_estimate, estimates)] if readable else [metric, *estimates[0], *estimates[1]]
        table.rows.append(
            [one.name, *one.settings.values(), *(len(one.runs), one.failed)[: len(counts)], one.steps, *cells]
        )
    return table


def runs_table(experiments: Sequence[Experiment], metric: str) -> Table:
    """Has a row for each run."""
    table = Table(["experiment", *experiments[0].settings, "folder", "seed", "steps", metric], [])
    for one in experiments:
        for scored in one.runs:
            own = scored.run.location, scored.run.training["seed"], scored.steps, scored.score
            table.rows.append([one.name, *one.settings.values(), *own])
    return table


def league_table(run: Run) -> Table | None:
    """Has a row for each version in the run's latest table of wins. None if the run has no league."""
    leagues = (row["league"] for row in reversed(run.rows) if isinstance(row.get("league"), dict))
    if (versions := next((league["table"] for league in leagues if "table" in league), None)) is None:
        return None
    opponents = [one["steps"] for one in versions[:-1]]
    rows: list[list[Cell]] = [
        [one["steps"], one["rating"], *("\u2011".join(map(str, one["against"].get(str(at), ()))) for at in opponents)]
        for one in versions
    ]
    return Table(["step", "rating", *(f"vs {steps:,}" for steps in opponents)], rows)


def format_estimate(estimate: Estimate) -> str:
    """Returns a text such as "212.4 (198.0 to 230.1)"."""
    value, low, high = (None if number is None else format_cell(number) for number in estimate)
    return f"{value} ({low} to {high})" if low else f"{value}"


def format_cell(cell: Cell) -> str:
    """Returns a cell as a reader should see it."""
    if isinstance(cell, float):
        return f"{cell:,.1f}" if 100 <= abs(cell) < 1e9 else f"{cell:.4g}"
    return f"{cell:,}" if isinstance(cell, int) else cell or ""


def as_csv(table: Table) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def guarded(cell: Cell) -> Cell:
        formula = isinstance(cell, str) and re.match(r"\s*[-=+@]|[\t\r\n]", cell)
        return f"'{cell}" if formula and not re.fullmatch(r"-[0-9.]+(e[-+]?[0-9]+)?", str(cell)) else cell

    csv.writer(text := io.StringIO()).writerows(map(guarded, row) for row in table.lines)
    return text.getvalue()


def as_markdown(table: Table) -> str:
    """The columns are padded, so that the table can be read in a terminal too."""
    rows = [[_escaped(format_cell(cell)) for cell in row] for row in table.lines]
    widths = [max(len(row[column]) for row in rows) for column in range(len(table.headings))]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)


def _escaped(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and is left as it is."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable)
