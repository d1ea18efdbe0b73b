"""The values that a sweep's parameters can take, and how to draw and perturb them.

Logarithms are taken with `decimal`, whose digits are the same on every CPU, unlike those of the C library.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from itertools import product
from random import Random
from typing import Any, get_args

from rollcast.spec.job import JobSpec
from rollcast.spec.paths import split_dotted
from rollcast.spec.problems import model_in
from rollcast.spec.sweep import Parameter

Point = list[float]
"""A number for each parameter, in the order of their paths: its value, or its position among its `values`."""
SIGNIFICANT_DIGITS = 6
_EXACT = Context(prec=28)


@dataclass(frozen=True)
class Dimension:
    """One parameter, as a range of numbers. For a parameter with `values`, those are their positions."""

    path: str
    low: float
    high: float
    log: bool
    integer: bool
    values: list[Any] | None

    @classmethod
    def of(cls, path: str, parameter: Parameter) -> "Dimension":
        if parameter.values:
            return cls(path, 0, len(parameter.values) - 1, False, True, parameter.values)
        assert parameter.min is not None and parameter.max is not None
        integer = parameter.integer or _is_integer_field(path)
        return cls(path, parameter.min, parameter.max, parameter.log, integer, None)

    def value(self, number: float) -> Any:
        """Returns what a job file has for this number. A whole number is an integer, as after the API server."""
        if self.values:
            return self.values[int(number)]
        return int(number) if float(number).is_integer() else number

    def draw(self, rng: Random) -> float:
        """Of a generator's methods it uses only `random`, whose numbers Python keeps the same in every version."""
        low, high, share = self.low - self.integer / 2, self.high + self.integer / 2, rng.random()
        if not self.log:
            return self.nearest(low + (high - low) * share)
        exponent = _EXACT.multiply(_EXACT.ln(_EXACT.divide(Decimal(high), Decimal(low))), Decimal(share))
        return self.nearest(low * float(_EXACT.exp(exponent)))

    def perturb(self, number: float, size: float, rng: Random) -> float:
        """Takes one step up or down. At an end of the range, it steps inward."""
        up = number <= self.low or (rng.random() < 0.5 and number < self.high)
        if self.log:
            step = number * size if up else number - number / (1 + size)
        else:
            step = 1 if self.values else size / 2 * (self.high - self.low)
        return self.nearest(number + (1 if up else -1) * max(step, self.integer))

    def nearest(self, number: float) -> float:
        """Returns the nearest number of the range that has few enough digits to be read and typed."""
        rounded = math.floor(number + 0.5) if self.integer else float(f"{number:.{SIGNIFICANT_DIGITS}g}")
        return float(min(max(rounded, self.low), self.high))


class Space:
    """All of a sweep's parameters. They are sorted by path, because the API server keeps no other order."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.dimensions = [Dimension.of(path, parameters[path]) for path in sorted(parameters)]

    def values(self, point: Sequence[float]) -> dict[str, Any]:
        """Returns each parameter's value at a point, by its path."""
        return {one.path: one.value(number) for one, number in zip(self.dimensions, point, strict=True)}

    @property
    def size(self) -> float:
        """The number of different points, which is infinite if any parameter is a range of real numbers."""
        return math.prod(one.high - one.low + 1 if one.integer else math.inf for one in self.dimensions)

    def grid(self) -> Iterator[Point]:
        """Yields every point of a space whose parameters all have `values`."""
        return map(list, product(*(range(int(one.high) + 1) for one in self.dimensions)))

    def draw(self, count: int, rng: Random) -> list[Point]:
        """Returns random points, of which none is drawn twice. There are fewer than `count` if the space is smaller."""
        points: dict[tuple[float, ...], None] = {}
        for _ in range(100 * count):
            if len(points) < min(count, self.size):
                points[tuple(one.draw(rng) for one in self.dimensions)] = None
        return [list(point) for point in points]


def _is_integer_field(path: str) -> bool:
    annotation: Any = JobSpec
    for key in split_dotted(path):
        if not key.isdecimal():
            fields = model.model_fields.values() if (model := model_in(annotation)) else ()
            annotation = next((field.annotation for field in fields if field.alias == key), None)
    return _mentions(annotation, int) and not _mentions(annotation, float)


def _mentions(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_mentions(argument, kind) for argument in get_args(annotation))
