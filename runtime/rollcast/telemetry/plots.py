"""Plots learning curves, for one run or for several runs side by side."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rollcast.envs.spaces import Array
from rollcast.telemetry.metrics_file import Row, evaluations_in, opponent_metrics
from rollcast.telemetry.tensorboard_events import scalars

_GRID_POINTS = 400
_MAX_AGENTS = 8
_MAX_LEGEND_INSIDE = 4
# Users choose the names in a plot, so a $ in one must not start mathematical text.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "svg.fonttype": "none"}
_LABELS = {"meanReturn": "training return", "evalReturn": "evaluation return", "steps": "environment steps"}


class Curve(NamedTuple):
    """One metric of one run. Both arrays are `[points]`, sorted by `x`."""

    x: Array
    y: Array


class Band(NamedTuple):
    """The mean, minimum and maximum of several runs' curves. All arrays are `[points]`."""

    x: Array
    mean: Array
    low: Array
    high: Array
    runs: Array
    """The number of runs that have data at each point."""


def curve_of(rows: Sequence[Row], metric: str, against: str = "steps", evaluations: Sequence[Row] = ()) -> Curve:
    """Returns one metric against another, from the rows of `metrics.jsonl` that have both.

    `evalReturn` and the results against opponents come from `evaluations`, each at the step of the policy that played.
    """
    if metric == "evalReturn" or (evaluations and metric.startswith("opponents/")):
        played = [one | opponent_metrics(one) for one in evaluations or evaluations_in(rows)]
        scores = curve_of(played, "meanReturn" if metric == "evalReturn" else metric)
        times = curve_of(rows, against)
        return scores if against == "steps" or not len(times.x) else Curve(np.interp(scores.x, *times), scores.y)
    points: dict[float, float] = {}
    for row in rows:
        numbers = {"steps": row["steps"], **dict(scalars(row))}
        if metric in numbers and against in numbers:
            points[numbers[against]] = numbers[metric]
    ordered = sorted(points.items())
    return Curve(np.array([x for x, _ in ordered], float), np.array([y for _, y in ordered], float))


def band_of(curves: Sequence[Curve]) -> Band:
    """Interpolates curves onto common points. A run counts only between its own first and last point."""
    xs = np.unique(np.concatenate([curve.x for curve in curves]))
    if len(xs) > _GRID_POINTS and len(curves) > 1:
        xs = np.linspace(xs[0], xs[-1], _GRID_POINTS)
    values = np.array([np.interp(xs, *curve, left=np.nan, right=np.nan) for curve in curves])
    covered = ~np.isnan(values).all(axis=0)
    values = values[:, covered]
    mean, low, high = np.nanmean(values, axis=0), np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    return Band(xs[covered], mean, low, high, (~np.isnan(values)).sum(axis=0))


def run_picture(title: str, rows: Sequence[Row], evaluations: Sequence[Row] = ()) -> bytes:
    """Returns a PNG of one run's training and evaluation returns."""
    agents = list(rows[-1].get("agentReturns", ())) if rows else []
    lines = {"training (last 100 episodes)": "meanReturn"}
    lines |= {agent: f"agentReturns/{agent}" for agent in agents if 1 < len(agents) <= _MAX_AGENTS}
    with rc_context(_STYLE):
        axes, plotted = _new_axes(title, "steps", "return"), {}
        for label, metric in (lines | {"evaluation": "evalReturn"}).items():
            if len((curve := curve_of(rows, metric, "steps", evaluations)).x):
                marked = metric == "evalReturn" or len(curve.x) == 1
                [plotted[label]] = axes.plot(*curve, marker="o" * marked, markersize=3, linewidth=1 if marked else 1.6)
        if not plotted:
            axes.text(0.5, 0.5, "no episode has ended yet", ha="center", transform=axes.transAxes)
        return _render(axes, plotted, "png")


def comparison_picture(
    groups: Mapping[str, Sequence[Curve]], title: str, metric: str, against: str, file_type: str
) -> bytes:
    """Returns a plot with a line for each group's mean, in a band from its lowest run to its highest.

    The line is dashed, and has its own entry in the legend, where only some of the group's runs have data.
    """
    with rc_context(_STYLE):
        axes, plotted = _new_axes(title, against, metric), {}
        for label, curves in groups.items():
            band = band_of(curves)
            whole, colour = band.runs == len(curves), None
            if whole.any():
                [line] = axes.plot(band.x[whole], band.mean[whole], marker="o" * int(whole.sum() == 1), linewidth=1.6)
                colour = line.get_color()
                plotted[f"{label} (mean and range of {len(curves)} runs)" if len(curves) > 1 else label] = line
            if not whole.all():
                fewest, most = band.runs[~whole].min(), band.runs[~whole].max()
                [line] = axes.plot(
                    band.x, np.where(whole, np.nan, band.mean), ".--", markersize=2, linewidth=1, color=colour
                )
                plotted[
                    f"{label} (only {fewest if fewest == most else f'{fewest} to {most}'} of {len(curves)} runs)"
                ] = line
            if len(curves) > 1:
                axes.fill_between(band.x, band.low, band.high, color=line.get_color(), alpha=0.2, linewidth=0)
        return _render(axes, plotted, file_type)


def _new_axes(title: str, x: str, y: str) -> Any:
    axes = Figure(figsize=(8, 4.5), layout="constrained").add_subplot()
    axes.set(title=title, xlabel=_LABELS.get(x, x), ylabel=_LABELS.get(y, y))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    return axes


def _render(axes: Any, lines: Mapping[str, Any], file_type: str) -> bytes:
    axes.set_xlim(left=0)
    if len(lines) > _MAX_LEGEND_INSIDE:
        axes.figure.set_figheight(axes.figure.get_figheight() + 0.19 * min(len(lines), 100))
        axes.figure.legend(list(lines.values()), list(lines), fontsize="small", loc="outside lower center")
    elif lines:
        axes.legend(list(lines.values()), list(lines), fontsize="small")
    axes.figure.savefig(file := io.BytesIO(), format=file_type, dpi=110)
    return file.getvalue()
