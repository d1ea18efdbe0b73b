"""Runs measurements in turn, several times. A machine's speed drifts, so ratios are taken within each trial."""

import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from rollcast.lifecycle.launch import THREAD_VARIABLES

Results = Mapping[str, float]


@dataclass(frozen=True)
class Benchmark:
    """Some measurements, and the ratios to compute from one trial of them all."""

    unit: str
    measurements: Sequence[Callable[[], Results]]
    """Each measurement runs in a new process, with one thread for arithmetic unless it calls `use_all_cores`."""
    ratios: Callable[[Results], Results]
    ratio_unit: str = "x"


def run_trials(benchmark: Benchmark, trials: int) -> None:
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    results = []
    for trial in range(1, trials + 1):
        measured: dict[str, float] = {}
        for measurement in benchmark.measurements:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                measured |= pool.submit(measurement).result()
        results.append(measured)
        seen = "; ".join(f"{name}: {value:,.1f}" for name, value in measured.items())
        print(f"Trial {trial} of {trials}. {seen}", file=sys.stderr, flush=True)
    _print(results, f" {benchmark.unit}".rstrip(), ",.1f")
    _print([benchmark.ratios(measured) for measured in results], benchmark.ratio_unit, ".2f")


def use_all_cores() -> None:
    """Lifts the limit of one thread for this measurement. Call it before the library is imported."""
    for name in THREAD_VARIABLES:
        os.environ.pop(name, None)


def _print(results: Sequence[Results], unit: str, style: str) -> None:
    for name in results[0]:
        values = [measured[name] for measured in results]
        span = f"{min(values):{style}} to {max(values):{style}}"
        print(f"{name:56} {statistics.median(values):{style}}{unit} ({span})", flush=True)
