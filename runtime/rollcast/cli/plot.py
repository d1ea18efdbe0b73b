"""`rollcast plot`: draws the learning curves of several runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rollcast.cli.common import atomic_file, fail
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.launcher.console import warn
from rollcast.spec.loader import load_job
from rollcast.spec.problems import JobError
from rollcast.storage import filenames

_IMAGE_FORMATS = (".png", ".svg", ".pdf")


def plot(
    locations: Annotated[
        list[str],
        typer.Argument(metavar="DIR...", help="Run folders, folders that contain run folders, or s3:// URLs."),
    ],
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
    from rollcast.telemetry.tensorboard_events import scalars

    runs = {location: _read_run(location) for location in _run_folders(locations)}
    curves = {location: curve_of(rows, metric, against, scores) for location, (_, _, rows, scores) in runs.items()}
    if not (kept := [location for location, curve in curves.items() if len(curve.x)]):
        known = sorted({name for _, _, rows, _ in runs.values() for row in rows[-1:] for name, _ in scalars(row)})
        fail(f"no run has the metric {metric}; they have {', '.join(known) or 'none yet'}")
    for location in curves.keys() - kept:
        warn(f"{location} has no {metric}, and is left out")
    groups = group_runs([runs[location][:2] for location in kept])
    envs = {str(env.get("id") or env.get("factory")) for env in (runs[location][1]["env"] for location in kept)}
    lines = {label: [curves[kept[position]] for position in positions] for label, positions in groups.items()}
    with atomic_file(out) as temporary:
        temporary.write_bytes(
            comparison_picture(lines, ", ".join(sorted(envs)), metric, against, out.suffix[1:].lower())
        )
    for label, members in lines.items():
        print(f"{label}: {len(members)} run(s), ending at {', '.join(f'{curve.y[-1]:.4g}' for curve in members)}")
    print(f"Wrote {out}")


def _run_folders(locations: list[str]) -> list[str]:
    """Replaces each folder of run folders by those that it contains, and drops duplicates."""
    found: dict[str, str] = {}
    for location in locations:
        inside = (
            [] if Path(location, filenames.METRICS).exists() else sorted(Path(location).glob(f"*/{filenames.METRICS}"))
        )
        for folder in [str(path.parent) for path in inside] or [location]:
            found.setdefault(os.path.realpath(folder), folder)
    return list(found.values())


def _read_run(location: str) -> tuple[str, dict[str, Any], list[dict[str, Any]], list[dict[str, Any]]]:
    """Returns a run's job name, its `spec.training`, and the rows of its metrics and of its evaluations."""
    from rollcast.storage.bucket import is_url, local_file
    from rollcast.telemetry.metrics_file import read_rows

    if not is_url(location) and not Path(location).is_dir():
        fail(f"{location} is not a folder")
    with _reading(location):
        with local_file(location, filenames.METRICS) as path:
            rows = read_rows(path)
        evaluations = []
        with suppress(FileNotFoundError), local_file(location, filenames.EVALUATIONS) as path:
            evaluations = read_rows(path)
        with local_file(location, filenames.JOB) as path:
            job = load_job(path)
    if job.spec.training is None:
        fail(f"the job in {location} has no spec.training")
    return job.metadata.name, job.spec.training.document(), rows, evaluations


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        fail(f"{location} is not a run folder: it needs {filenames.METRICS} and {filenames.JOB}")
    except JobError as error:
        fail(f"the {filenames.JOB} of {location} is not a valid job: {error}")
    except (OSError, UnfixableError) as error:
        fail(str(error))
