"""`rollcast check --training`: runs a short job quietly and then disturbed, and finds where the two first part.

The second run starts from nothing too, on two actors, and is then resumed from its checkpoint in the middle. So it has
a new learner, and every shard moves to a new actor.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from rollcast.errors import UnfixableError
from rollcast.lifecycle.status import Phase, Status
from rollcast.local.folder import RunFolder
from rollcast.local.runner import Runner
from rollcast.spec.job import TrainingJob
from rollcast.spec.validation import parse_job
from rollcast.storage import filenames
from rollcast.storage.checkpoints import checkpoint_arrays, checkpoint_paths
from rollcast.telemetry.metrics_file import read_rows

_TIMES = ("seconds", "stepsPerSecond")


@dataclass(frozen=True)
class TrainingCheck:
    """The outcome of the two runs."""

    steps: int
    restarted_at: int
    """The step at which the second run got a new learner and new actors."""
    difference: str | None
    """Where the runs first part, or None if they are the same throughout."""
    reason: str | None
    """Why one of the runs said that it is not reproducible, if one did."""


class _View:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn

    def show(self, status: Status) -> None:
        """The runs are short, so their progress is not shown."""

    def announce(self, text: str) -> None:
        """Only warnings are shown."""


def check_training(
    job: TrainingJob, workdir: Path, scratch: Path, rounds: int, warn: Callable[[str], None]
) -> TrainingCheck:
    """Runs `rounds` rounds of the job in folders under `scratch`. Raises UnfixableError if a run fails."""
    quiet, disturbed = scratch / "quiet", scratch / "disturbed"
    statuses = [
        _run(_short_job(job, rounds, actors), workdir, out, warn) for actors, out in ((1, quiet), (2, disturbed))
    ]
    paths = checkpoint_paths(disturbed)
    middle = paths[(len(paths) - 1) // 2]
    # Before the restart, both runs already count: they differ in their processes and in where their shards lie.
    for later in [path for path in paths if path > middle]:
        later.unlink()
    (disturbed / filenames.POLICY).unlink()
    statuses.append(_run(_short_job(job, rounds, 1), workdir, disturbed, warn))
    reason = next(filter(None, (status.reproducible_reason for status in statuses)), None)
    return TrainingCheck(statuses[0].progress.steps, int(middle.stem), _first_difference(quiet, disturbed), reason)


def _short_job(job: TrainingJob, rounds: int, actors: int) -> TrainingJob:
    """Returns the job with a checkpoint after every round, and with nothing that reaches beyond this machine."""
    training, document = job.spec.training, job.document()
    assert training
    spec, settings = document["spec"], training.algorithm.settings
    spec |= dict.fromkeys(("storage", "tracking"))
    spec["training"] |= dict.fromkeys(("evaluation", "fork", "stopAtSteps", "statusMetric"))
    spec["training"] |= {
        "steps": rounds * training.round_steps,
        "checkpoint": {"everySeconds": 1e-9, "keep": 2**31 - 1},
        "waitForAllActors": True,
    }
    if replay := settings.replay_settings:  # Otherwise so short a job would learn nothing.
        own = spec["training"]["algorithm"][training.algorithm.name]
        own.get("replay", own)["learningStarts"] = min(replay.learning_starts, training.round_steps)
    spec["actor"]["replicas"], spec["evaluator"]["replicas"] = min(actors, training.shards), 0
    spec["faultTolerance"]["minimalPeers"] = 1
    return parse_job(document)


def _run(job: TrainingJob, workdir: Path, out: Path, warn: Callable[[str], None]) -> Status:
    with closing(RunFolder(out)) as folder:
        folder.claim(job)
        status = Runner(job, workdir, folder, _View(warn), None).run()
    if status.phase is not Phase.SUCCEEDED:
        raise UnfixableError(f"the job failed ({status.reason}): {status.message}")
    return status


def _first_difference(quiet: Path, disturbed: Path) -> str | None:
    rows = [{row["steps"]: row for row in read_rows(folder / filenames.METRICS)} for folder in (quiet, disturbed)]
    paths = [{int(path.stem): path for path in checkpoint_paths(folder)} for folder in (quiet, disturbed)]
    for steps in sorted(paths[0].keys() & paths[1].keys()):
        ours, theirs = (checkpoint_arrays(found[steps]) for found in paths)
        arrays = [name for name in ours if name not in theirs or ours[name].tobytes() != theirs[name].tobytes()]
        row, other = (found.get(steps, {}) for found in rows)
        metrics = [name for name in row if name not in _TIMES and row[name] != other.get(name)]
        weights = [name for name in arrays if "weights." in name]
        if "carries/tapes" in arrays or "carries/digests" in arrays or {"meanReturn", "episodes"} & set(metrics):
            return f"step {steps:,}, in the rollouts. Look at the environment, and at the network as it acts"
        if weights or metrics:
            what = weights[0].partition("weights.")[2] if weights else metrics[0]
            return f"step {steps:,}, in the update, first in {what}. Look at the network and the algorithm"
    return None
