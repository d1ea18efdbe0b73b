"""`rollcast report`: compares runs over their seeds, as a page, a figure and tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollcast.cli.common import atomic_file, fail
from rollcast.cli.plot import Locations, read_runs_or_fail, refuse_unknown_metric
from rollcast.extras import require
from rollcast.launcher.console import warn

if TYPE_CHECKING:
    from rollcast.telemetry.report.experiments import Experiment
    from rollcast.telemetry.runs import Run, SweepSummary

_MAX_CURVES, _MAX_ROWS_PRINTED = 10, 20


def report(
    locations: Locations,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="The .html page. The tables and the figure get its name, with other endings."
        ),
    ] = Path("report.html"),
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The metric to compare.",
            show_default="a sweep's objective, or else evalReturn, or else meanReturn",
        ),
    ] = None,
) -> None:
    """Compare runs: write a page with curves over seeds and bootstrap intervals, and its tables as CSV and Markdown."""
    require("lite", "matplotlib", "google_crc32c")
    from rollcast.telemetry.report.experiments import experiments_of
    from rollcast.telemetry.report.tables import as_markdown, results_table

    if out.suffix and out.suffix.lower() != ".html" and not out.is_dir():
        fail("--out should end in .html, or be a folder")
    out = out if out.suffix.lower() == ".html" else out / "report.html"
    runs, sweeps = read_runs_or_fail(locations)
    metric = metric or _default_metric(runs, sweeps)
    minimize = any(sweep.objective == {"metric": metric, "goal": "minimize"} for sweep in sweeps)
    experiments = experiments_of(runs, metric, minimize=minimize)
    refuse_unknown_metric(runs, {one.run.location for each in experiments for one in each.runs}, metric)
    for experiment in experiments:
        _warn_if_unfair(experiment)
    files = _files(experiments, sweeps, metric)
    for ending, data in files.items():
        with atomic_file(out.with_name(out.stem + ending)) as temporary:
            temporary.write_bytes(data)
    print(as_markdown(results_table(experiments[:_MAX_ROWS_PRINTED], metric, readable=True)))
    print(f"Wrote {', '.join(str(out.with_name(out.stem + ending)) for ending in files)}")


def _default_metric(runs: "list[Run]", sweeps: "list[SweepSummary]") -> str:
    if len(objectives := {sweep.objective.get("metric", "evalReturn") for sweep in sweeps}) == 1:
        return objectives.pop()
    evaluated = all(run.evaluations or any(row.get("evalSteps") for row in run.rows) for run in runs)
    return "evalReturn" if evaluated else "meanReturn"


def _warn_if_unfair(experiment: "Experiment") -> None:
    seeds, steps = [one.run.training["seed"] for one in experiment.runs], [one.steps for one in experiment.runs]
    if len(set(seeds)) < len(seeds) and experiment.runs[0].run.training["mode"] == "sync":
        warn(f"{experiment.label} has several runs with one seed, which are not independent, so its interval misleads")
    if min(steps) < max(steps):
        warn(f"the runs of {experiment.label} are scored at different steps, from {min(steps):,} to {max(steps):,}")


def _files(experiments: "list[Experiment]", sweeps: "list[SweepSummary]", metric: str) -> dict[str, bytes]:
    """Returns each file's content, by the ending of its name."""
    from rollcast.telemetry.plots import Curve, comparison_picture
    from rollcast.telemetry.report.page import page
    from rollcast.telemetry.report.tables import as_csv, as_markdown, league_table, results_table, runs_table

    runs = [one.run for experiment in experiments for one in experiment.runs]
    envs, names = ", ".join(sorted({run.env for run in runs})), sorted({run.name for run in runs})
    curves: dict[str, list[Curve]] = {}
    for one in experiments[:_MAX_CURVES]:
        curves[f"{one.label} #{len(curves) + 1}" if one.label in curves else one.label] = [r.curve for r in one.runs]
    caption = "Each line is the mean over an experiment's runs, in a band from its lowest run to its highest."
    if experiments[_MAX_CURVES:]:
        caption += f" These are the best {_MAX_CURVES} of {len(experiments):,} experiments."
    svg, png = (comparison_picture(curves, envs, metric, "steps", file_type) for file_type in ("svg", "png"))
    results, each_run = results_table(experiments, metric, readable=True), runs_table(experiments, metric)
    title = f"{', '.join(names[:5])}{', ...' * bool(names[5:])} on {envs}"
    leagues = {run.location: table for run in runs if (table := league_table(run))}
    # Without the byte-order mark, Excel misreads names that are not ASCII.
    return {
        ".html": page(title, svg, caption, results, each_run, sweeps, leagues).encode(errors="replace"),
        ".png": png,
        ".md": as_markdown(results).encode(errors="replace"),
        ".csv": as_csv(results_table(experiments, metric, readable=False)).encode("utf-8-sig", "replace"),
        "-runs.csv": as_csv(each_run).encode("utf-8-sig", "replace"),
    }
