"""`summary.json`: a sweep's results. It has no times, so two runs of one sweep give the same file."""

from typing import Any

from rollcast.spec.sweep import TrainingSweep
from rollcast.spec.sweep_status import SweepStatus
from rollcast.sweeps.candidates import candidates_of
from rollcast.sweeps.space import Space


def summary_of(sweep: TrainingSweep, status: SweepStatus) -> dict[str, Any]:
    """Returns the file's JSON. docs/sweeps.md describes it."""
    space = Space(sweep.spec.parameters)
    trials = [
        {
            "name": trial.name,
            "parameters": space.values(trial.point),
            "seed": trial.seed,
            "phase": trial.phase.value,
            "score": trial.score,
            "candidate": trial.candidate,
            "meanScore": candidate.score,
            "steps": trial.steps,
            **({"parent": trial.parent, "forkSteps": trial.fork_steps} if trial.parent else {}),
            **({"message": trial.message} if trial.message else {}),
        }
        for candidate in candidates_of(status.trials)
        for trial in candidate.trials
    ]
    return {
        "name": sweep.metadata.name,
        "strategy": sweep.spec.strategy.name,
        "objective": sweep.spec.objective.document(),
        "phase": status.phase.value,
        "reproducible": status.reproducible,
        "best": next((trial for trial in trials if status.best and trial["name"] == status.best.name), None),
        "trials": trials,
    }
