"""Interleaved trials. A machine's speed drifts, so a ratio is taken within each trial."""

import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from rollcast.lifecycle.launch import THREAD_VARIABLES

Scores = Mapping[str, float]


@dataclass(frozen=True)
class Contest:
    unit: str
    entrants: Sequence[Callable[[], Scores]]
    """Each runs in a new process, with one thread for arithmetic."""
    ratios: Callable[[Scores], Scores]
    ratio_unit: str = "x"


def hold(contest: Contest, trials: int) -> None:
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    results = []
    for trial in range(1, trials + 1):
        scores: dict[str, float] = {}
        for entrant in contest.entrants:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                scores |= pool.submit(entrant).result()
        results.append(scores)
        seen = "; ".join(f"{name}: {value:,.1f}" for name, value in scores.items())
        print(f"Trial {trial} of {trials}. {seen}", file=sys.stderr)
    _print(results, f" {contest.unit}".rstrip(), ",.1f")
    _print([contest.ratios(scores) for scores in results], contest.ratio_unit, ".2f")


def _print(results: Sequence[Scores], unit: str, style: str) -> None:
    for name in results[0]:
        values = [scores[name] for scores in results]
        spread = f"{min(values):{style}} to {max(values):{style}}"
        print(f"{name:56} {statistics.median(values):{style}}{unit} ({spread})", flush=True)
