"""Derives the standard Kubernetes conditions from the rest of a job's or a sweep's status."""

from typing import TYPE_CHECKING

from rollcast.lifecycle.status import Condition, Phase, Status, timestamp

if TYPE_CHECKING:
    from rollcast.spec.sweep_status import SweepStatus


def with_conditions(status: Status, now: float, generation: int | None = None) -> Status:
    """A copy of `status` whose conditions match its phase."""
    return status.model_copy(update={"conditions": conditions_of(status, now, generation)})


def next_condition(
    before: list[Condition], kind: str, holds: bool, reason: str, message: str, now: float, generation: int | None
) -> Condition:
    """A condition that keeps the transition time of the one in `before`, unless its status has changed."""
    old = next((one for one in before if one.type == kind and (one.status == "True") == holds), None)
    return Condition(
        type=kind,
        status="True" if holds else "False",
        reason=reason,
        message=message,
        last_transition_time=old.last_transition_time if old else timestamp(now)[:19] + "Z",
        observed_generation=generation,
    )


def conditions_of(status: "Status | SweepStatus", now: float, generation: int | None) -> list[Condition]:
    """The conditions that match a status's phase. An unchanged condition keeps its transition time."""

    def condition(kind: str, holds: bool, reason: str, message: str) -> Condition:
        return next_condition(status.conditions, kind, holds, reason, message, now, generation)

    conditions = []
    for phase in (Phase.RUNNING, Phase.SUSPENDED, Phase.SUCCEEDED, Phase.FAILED):
        holds = status.phase is phase
        # A pending job gives its reason on the Running condition, because that is the one that users wait for.
        explains = holds or (phase is Phase.RUNNING and status.phase is Phase.PENDING)
        reason, message = (status.reason, status.message) if explains else (status.phase.value, "")
        conditions.append(condition(phase.value, holds, reason, message))
    reason = "Exact" if status.reproducible else "Diverged"
    conditions.append(condition("Reproducible", status.reproducible, reason, status.reproducible_reason or ""))
    return conditions
