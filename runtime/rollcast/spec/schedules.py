"""Hyperparameters that change over a job's steps."""

from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Field, Tag

from rollcast.spec.base import Model, NonNegative

MAX_POINTS = 100


class LinearSchedule(Model):
    """A value that moves in a straight line over the job's steps."""

    start: NonNegative
    """The value at the first step."""
    end: NonNegative
    """The value at the last step."""

    @property
    def points(self) -> list[list[float]]:
        return [[0, self.start], [1, self.end]]


def _in_order(points: list[list[float]]) -> list[list[float]]:
    if any(share > 1 for share, _ in points):
        raise ValueError("each point is [share of the job's steps, value], and a share is at most 1")
    if any(later[0] < earlier[0] for earlier, later in pairwise(points)):
        raise ValueError("should be in the order of their shares of the job's steps")
    return points


_Point = Annotated[list[NonNegative], Field(min_length=2, max_length=2)]


class PiecewiseSchedule(Model):
    """A value that moves in straight lines from point to point."""

    points: Annotated[list[_Point], Field(min_length=1, max_length=MAX_POINTS), AfterValidator(_in_order)]
    """Each is [share of the job's steps, value]. Two points with the same share make a jump."""


def _form_of(value: Any) -> str:
    if isinstance(value, PiecewiseSchedule) or (isinstance(value, dict) and "points" in value):
        return "<points>"
    return "<ramp>" if isinstance(value, dict | LinearSchedule) else "<number>"


# The tags are not field names, so `problems` leaves them out of a mistake's path.
Schedule = Annotated[
    Annotated[NonNegative, Tag("<number>")]
    | Annotated[LinearSchedule, Tag("<ramp>")]
    | Annotated[PiecewiseSchedule, Tag("<points>")],
    Discriminator(_form_of),
]


def value_at(schedule: float | LinearSchedule | PiecewiseSchedule, progress: float) -> float:
    """The schedule's value when the fraction `progress` of the job, from 0 to 1, is done."""
    if isinstance(schedule, LinearSchedule):
        return schedule.start + (schedule.end - schedule.start) * progress
    if not isinstance(schedule, PiecewiseSchedule):
        return schedule
    for (start, first), (end, last) in pairwise(schedule.points):
        if start <= progress < end:
            return first + (last - first) * (progress - start) / (end - start)
    return schedule.points[0 if progress < schedule.points[0][0] else -1][1]


def is_moving(value: object) -> bool:
    """Whether a setting is a schedule that has more than one value."""
    return isinstance(value, LinearSchedule | PiecewiseSchedule) and len({point[1] for point in value.points}) > 1
