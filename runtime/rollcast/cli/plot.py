"""`rollcast plot`: draws the learning curves of several runs."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rollcast.cli.common import atomic_file, fail
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.launcher.console import warn

if TYPE_CHECKING:
    from rollcast.telemetry.runs import Run, SweepSummary

_IMAGE_FORMATS = (".png", ".svg", ".pdf")

Locations = Annotated[
    list[str],
    typer.Argument(
        metavar="DIR...", help="Folders of runs or sweeps, folders that contain those, or runs' s3:// URLs."
    ),
]


def plot(
    locations: Locations,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .png, .svg or .pdf file to write.")] = Path(
        "curves.png"
    ),
    metric: Annotated[
        str,
        typer.Option("--metric", "--figure", metavar="NAME", help="The metric, such as evalReturn or info/success."),
    ] = "meanReturn",
    against: Annotated[
        Literal["steps", "seconds"], typer.Option(help="The quantity on the horizontal axis.")
    ] = "steps",
) -> None:
    """Plot a metric of several runs. Runs that differ only in their seed are drawn as one line with a band."""
    if out.suffix.lower() not in _IMAGE_FORMATS:
        fail(f"--out should end in {', '.join(_IMAGE_FORMATS)}")
    require("lite", "matplotlib", "google_crc32c")
    from rollcast.telemetry.grouping import group_runs
    from rollcast.telemetry.plots import comparison_picture, curve_of

    runs, _ = read_runs_or_fail(locations)
    curves = {run.location: curve_of(run.rows, metric, against, run.evaluations) for run in runs}
    kept = [run for run in runs if len(curves[run.location].x)]
    refuse_unknown_metric(runs, {run.location for run in kept}, metric)
    groups = group_runs([(run.name, run.training) for run in kept])
    lines = {label: [curves[kept[at].location] for at in positions] for label, positions in groups.items()}
    title = ", ".join(sorted({run.env for run in kept}))
    with atomic_file(out) as temporary:
        temporary.write_bytes(comparison_picture(lines, title, metric, against, out.suffix[1:].lower()))
    for label, members in lines.items():
        print(f"{label}: {len(members)} run(s), ending at {', '.join(f'{curve.y[-1]:.4g}' for curve in members)}")
    print(f"Wrote {out}")


def read_runs_or_fail(locations: list[str]) -> "tuple[list[Run], list[SweepSummary]]":
    """Returns the runs and the sweeps at these locations. One that cannot be read ends the command."""
    from rollcast.telemetry.runs import read_runs

    try:
        runs, sweeps = read_runs(locations)
    except UnfixableError as error:
        fail(str(error))
    for sweep in sweeps:
        if failed := sum(trial.phase == "Failed" for trial in sweep.trials):
            warn(f"{failed} trial(s) of {sweep.name} have failed, and are left out")
    return runs, sweeps


def refuse_unknown_metric(runs: "list[Run]", with_metric: Collection[str], metric: str) -> None:
    """Ends the command if no run has the metric, and otherwise warns of each run whose location is not listed."""
    from rollcast.telemetry.tensorboard_events import scalars

    if not with_metric:
        known = sorted({name for run in runs for row in run.rows[-1:] for name, _ in scalars(row)})
        fail(f"no run has the metric {metric}; they have {', '.join(known) or 'none yet'}")
    for run in runs:
        if run.location not in with_metric:
            warn(f"{run.location} has no {metric}, and is left out")
