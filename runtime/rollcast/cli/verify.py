"""`rollcast verify`: trains a run again on this machine, and says whether the weights are the same."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from rollcast.cli.common import EXIT_FAILED, fail, read_job
from rollcast.errors import UnfixableError
from rollcast.launcher.console import warn
from rollcast.local.user_code import UserCode
from rollcast.storage import filenames
from rollcast.storage.provenance import read_provenance

# What may explain a difference, by its key in provenance.json.
_CAUSES = ("release", "code", "libraries", "python", "cpu", "actorCpu")


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder on this machine, finished or not.")],
    steps: Annotated[int | None, typer.Option(metavar="N", min=1, help="Repeat only the first N steps.")] = None,
) -> None:
    """Train a run's job again, and say whether it matches or at which update it first differs."""
    from rollcast.launcher.launch import require_libraries
    from rollcast.local.folder import RunFolder

    if not (folder / filenames.METRICS).is_file():
        fail(
            f"{folder} is not a run folder with {filenames.METRICS}. For a run on a cluster, `rollcast fetch` it first"
        )
    job = read_job(folder / filenames.JOB, None)
    if job.spec.training is None or job.spec.training.mode == "async" or job.spec.learner.command:
        fail("only a job of the built-in learner in sync mode is reproducible, so this run cannot be verified")
    require_libraries(job)
    from rollcast.launcher.verification import repeat

    recorded, then = _recorded_rows(folder, steps), read_provenance(folder)
    code, what = UserCode.of_run(folder, Path.cwd()), f"{recorded[-1]['steps']:,} steps of {job.metadata.name}"
    print(f"Training {what} again, with the code in {code.workdir}", flush=True)
    with tempfile.TemporaryDirectory(prefix="rollcast-verify-") as scratch:
        try:
            found = repeat(job, recorded, code, Path(scratch), cache(warn))
        except UnfixableError as error:
            fail(str(error), EXIT_FAILED)
        now = read_provenance(Path(scratch))
    if row := found.first_different:
        lines = [f"the weights first differ at {_where(row)}"]
        lines += [f"They are the same up to {_where(found.last_equal)}."] if found.last_equal else []
        entry = [entry for entry in then if entry["fromSteps"] < row["steps"]][-1:]
        lines += [line for pair in zip(entry, now, strict=False) for line in _changes(*pair)]
        if (status := RunFolder(folder).read_status()) and status.reproducible_reason:
            lines.append(f"The run had said that it is not reproducible: {status.reproducible_reason}")
        fail("\n".join(lines), EXIT_FAILED)
    if found.last_equal != recorded[-1]:
        fail(f"the job ended before {_where(recorded[-1])}, which the run had reached", EXIT_FAILED)
    print(f"The run matches: the weights are the same in all {len(recorded):,} rows, up to {_where(recorded[-1])}")


def _recorded_rows(folder: Path, steps: int | None) -> list[dict[str, Any]]:
    from rollcast.telemetry.metrics_file import WEIGHTS_HASH, read_rows

    rows = read_rows(folder / filenames.METRICS)
    if not (rows := [row for row in rows if WEIGHTS_HASH in row and type(row.get("updates")) is int]):
        fail(f"{folder} has no hashes of its weights: it has made no update yet, or an earlier release trained it")
    if steps and steps > rows[-1]["steps"]:
        warn(f"--steps is {steps:,}, but the run has only {rows[-1]['steps']:,}")
    # Like a job's own steps, N is rounded up to the next row.
    return rows[: sum(row["steps"] < steps for row in rows) + 1] if steps else rows


def _where(row: dict[str, Any]) -> str:
    return f"update {row['updates']:,} (step {row['steps']:,})"


def _changes(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    lines = []
    for key in _CAUSES:
        old, new = then.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            changed = [name for name in old if new.get(name, old[name]) != old[name]]
            template = "The module {} has changed." if key == "code" else "{} was {}, and is now {}."
            lines += [template.format(name, old[name], new[name]) for name in changed]
        elif old != new:
            lines.append(f"The {key} was {old}, and is now {new}.")
    return lines
