"""The commands that turn run folders into something else: a picture, or an ONNX model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rollcast.cli.common import EXIT_FAILED, Best, RunLocation, fail, new_file, read_team
from rollcast.errors import UnfixableError
from rollcast.extras import require
from rollcast.launcher.console import warn
from rollcast.spec.loader import load_job
from rollcast.spec.problems import JobError
from rollcast.storage import filenames

_PICTURES = (".png", ".svg", ".pdf")


def export(
    location: RunLocation,
    onnx: Annotated[Path, typer.Option(metavar="FILE", help="The ONNX file to write.", show_default=False)],
    best: Best = False,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="With several policies: whose.")] = None,
) -> None:
    """Write a policy as an ONNX model, with its normalizer and its action scaling."""
    require("onnx", "torch", "onnx", "onnxruntime")
    from rollcast.algorithms.onnx_model import export_onnx

    team, _ = read_team(location, best=best)
    if agent not in team and (agent is not None or len(team.policies) > 1):
        fail(f"--agent should be one of {', '.join(list(team)[:20])}")
    try:
        model = export_onnx(team.policies[0] if agent is None else team[agent])
    except UnfixableError as error:
        fail(str(error), EXIT_FAILED)
    with new_file(onnx) as draft:
        draft.write_bytes(model)
    print(f"Wrote {onnx}")
    _print_signature(model)


def plot(
    locations: Annotated[list[str], typer.Argument(metavar="DIR...", help="Run folders, or folders of them, or URLs.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .pdf.")] = Path("curves.png"),
    figure: Annotated[str, typer.Option(metavar="NAME", help="Such as evalReturn or info/success.")] = "meanReturn",
    against: Annotated[Literal["steps", "seconds"], typer.Option(help="The horizontal axis.")] = "steps",
) -> None:
    """Compare runs in one picture. Runs that differ only in their seed become one line, in a band."""
    if out.suffix.lower() not in _PICTURES:
        fail(f"--out should end in {', '.join(_PICTURES)}")
    require("train", "matplotlib", "google_crc32c")
    from rollcast.telemetry.grouping import group_runs
    from rollcast.telemetry.plots import comparison_picture, curve_of
    from rollcast.telemetry.tensorboard_events import scalars

    runs = {location: _read_run(location) for location in _run_folders(locations)}
    curves = {location: curve_of(rows, figure, against) for location, (_, _, rows) in runs.items()}
    if not (kept := [location for location, curve in curves.items() if len(curve.x)]):
        known = sorted({name for _, _, rows in runs.values() for row in rows[-1:] for name, _ in scalars(row)})
        fail(f"no run has the figure {figure}; they have {', '.join(known) or 'none yet'}")
    for location in curves.keys() - kept:
        warn(f"{location} has no {figure}, and is left out")
    groups = group_runs([runs[location][:2] for location in kept])
    envs = {str(env.get("id") or env.get("factory")) for env in (runs[location][1]["env"] for location in kept)}
    lines = {label: [curves[kept[position]] for position in positions] for label, positions in groups.items()}
    with new_file(out) as draft:
        draft.write_bytes(comparison_picture(lines, ", ".join(sorted(envs)), figure, against, out.suffix[1:].lower()))
    for label, members in lines.items():
        print(f"{label}: {len(members)} run(s), ending at {', '.join(f'{curve.y[-1]:.4g}' for curve in members)}")
    print(f"Wrote {out}")


def _run_folders(locations: list[str]) -> list[str]:
    found: dict[str, str] = {}
    for location in locations:
        inside = (
            [] if Path(location, filenames.METRICS).exists() else sorted(Path(location).glob(f"*/{filenames.METRICS}"))
        )
        for folder in [str(path.parent) for path in inside] or [location]:
            found.setdefault(os.path.realpath(folder), folder)
    return list(found.values())


def _read_run(location: str) -> tuple[str, dict[str, Any], list[dict[str, Any]]]:
    """The job's name, its `spec.training`, and its rows."""
    from rollcast.storage.bucket import is_url, local_file
    from rollcast.telemetry.metrics_file import read_rows

    if not is_url(location) and not Path(location).is_dir():
        fail(f"{location} is not a folder")
    with _reading(location):
        with local_file(location, filenames.METRICS) as path:
            rows = read_rows(path)
        with local_file(location, filenames.JOB) as path:
            job = load_job(path)
    if job.spec.training is None:
        fail(f"the job in {location} has no spec.training")
    return job.metadata.name, job.spec.training.document(), rows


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


def _print_signature(model: bytes) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for direction, values in (("input ", session.get_inputs()), ("output", session.get_outputs())):
        for value in values:
            print(f"  {direction} {value.name}: {value.type[7:-1]} [{', '.join(map(str, value.shape))}]")
