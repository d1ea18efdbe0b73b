"""Learning curves: one run's, and several runs' side by side."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rollcast.envs.spaces import Array
from rollcast.telemetry.metrics_file import Row
from rollcast.telemetry.tensorboard_events import scalars

_GRID_POINTS = 400
_MAX_AGENTS = 8
# Names are the users' own, and a $ in one is not mathematics.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "svg.fonttype": "none"}
_LABELS = {"meanReturn": "training return", "evalReturn": "evaluation return", "steps": "environment steps"}


class Curve(NamedTuple):
    x: Array
    y: Array


class Band(NamedTuple):
    x: Array
    mean: Array
    low: Array
    high: Array


def curve_of(rows: Sequence[Row], figure: str, against: str = "steps") -> Curve:
    points: dict[float, float] = {}
    for row in rows:
        numbers = {"steps": row["steps"], **dict(scalars(row))}
        # An evaluation belongs to the version that it played, not to the moment at which it came back.
        x = "evalSteps" if (figure, against) == ("evalReturn", "steps") else against
        if figure in numbers and x in numbers:
            points[numbers[x]] = numbers[figure]
    ordered = sorted(points.items())
    return Curve(np.array([x for x, _ in ordered], float), np.array([y for _, y in ordered], float))


def band_of(curves: Sequence[Curve]) -> Band:
    """At each place, over the runs that had begun and not ended: nothing is extrapolated."""
    places = np.unique(np.concatenate([curve.x for curve in curves]))
    if len(places) > _GRID_POINTS and len(curves) > 1:
        places = np.linspace(places[0], places[-1], _GRID_POINTS)
    values = np.array([np.interp(places, *curve, left=np.nan, right=np.nan) for curve in curves])
    covered = ~np.isnan(values).all(axis=0)
    values = values[:, covered]
    return Band(places[covered], np.nanmean(values, axis=0), np.nanmin(values, axis=0), np.nanmax(values, axis=0))


def run_picture(title: str, rows: Sequence[Row]) -> bytes:
    """A PNG of the training and evaluation returns."""
    agents = list(rows[-1].get("agentReturns", ())) if rows else []
    lines = {"training (last 100 episodes)": "meanReturn"}
    lines |= {agent: f"agentReturns/{agent}" for agent in agents if 1 < len(agents) <= _MAX_AGENTS}
    with rc_context(_STYLE):
        axes, drawn = _axes(title, "steps", "return"), {}
        for label, figure in (lines | {"evaluation": "evalReturn"}).items():
            if len((curve := curve_of(rows, figure)).x):
                marked = figure == "evalReturn" or len(curve.x) == 1
                [drawn[label]] = axes.plot(*curve, marker="o" * marked, markersize=3, linewidth=1 if marked else 1.6)
        if not drawn:
            axes.text(0.5, 0.5, "no episode has ended yet", ha="center", transform=axes.transAxes)
        return _picture(axes, drawn, "png")


def comparison_picture(
    groups: Mapping[str, Sequence[Curve]], title: str, figure: str, against: str, file_type: str
) -> bytes:
    """A line for each group's mean, in a band from its lowest run to its highest."""
    with rc_context(_STYLE):
        axes, drawn = _axes(title, against, figure), {}
        for label, curves in groups.items():
            band = band_of(curves)
            [line] = axes.plot(band.x, band.mean, marker="o" * (len(band.x) == 1), linewidth=1.6)
            if len(curves) > 1:
                axes.fill_between(band.x, band.low, band.high, color=line.get_color(), alpha=0.2, linewidth=0)
            drawn[f"{label} (mean and range of {len(curves)} runs)" if len(curves) > 1 else label] = line
        return _picture(axes, drawn, file_type)


def _axes(title: str, x: str, y: str) -> Any:
    axes = Figure(figsize=(8, 4.5), layout="constrained").add_subplot()
    axes.set(title=title, xlabel=_LABELS.get(x, x), ylabel=_LABELS.get(y, y))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    return axes


def _picture(axes: Any, lines: Mapping[str, Any], file_type: str) -> bytes:
    axes.set_xlim(left=0)
    if lines:
        axes.legend(list(lines.values()), list(lines), fontsize="small")
    axes.figure.savefig(file := io.BytesIO(), format=file_type, dpi=110)
    return file.getvalue()
