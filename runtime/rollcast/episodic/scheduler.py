"""Schedulers, which decide how many episodes there are and how much each one explores."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rollcast.episodic.protocol import whole_number

Checker = Callable[[list[Any]], bool]


class Scheduler:
    """An iterator that yields the exploration parameters of each training episode.

    This class yields None. Override `get_next_exploration_params` for a schedule of your own.

    Args:
        max_ep: The number of episodes, or -1 for no limit.
        early_stopping_checker: A function that is given `performance_history` before each episode but the first. If it
            returns true, training ends.

    Raises:
        ValueError: `max_ep` is invalid, or it is -1 and there is no checker.
    """

    def __init__(self, max_ep: int, early_stopping_checker: Checker | None = None) -> None:
        self.max_ep = whole_number("max_ep", max_ep, -1)
        if early_stopping_checker is not None and not callable(early_stopping_checker):
            raise TypeError(f"early_stopping_checker should be callable; found {early_stopping_checker!r}")
        if max_ep == -1 and early_stopping_checker is None:
            raise ValueError("max_ep=-1 needs an early_stopping_checker, or training would never end")
        self.current_ep = -1
        """The index of the current episode. It counts from 0, and is -1 before the first."""
        self.exploration_params: Any = None
        """The exploration parameters of the current episode."""
        self.performance_history: list[Any] = []
        """The performance of each episode so far."""
        self._checker = early_stopping_checker
        self._ended = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self._ended = self._ended or self.current_ep + 1 == self.max_ep or self._stops_early()
        if self._ended:
            raise StopIteration
        self.current_ep += 1
        self.exploration_params = self.get_next_exploration_params()
        return self.exploration_params

    def get_next_exploration_params(self) -> Any:
        """Returns the exploration parameters for episode `current_ep`, or None if this scheduler sets none."""
        return None

    def record_performance(self, performance: Any) -> None:
        """Appends an episode's performance to `performance_history`."""
        self.performance_history.append(performance)

    def _stops_early(self) -> bool:
        return self.current_ep >= 0 and self._checker is not None and bool(self._checker(self.performance_history))


class LinearParameterScheduler(Scheduler):
    """A `Scheduler` whose parameters change linearly from the first episode to the last.

    Args:
        max_ep: The number of episodes.
        early_stopping_checker: A function that can end training early, as for `Scheduler`.
        parameter_names: The names of the parameters, such as `["epsilon"]`.
        start_values: The values in the first episode, as one number for all parameters or one for each.
        end_values: The values in the last episode, in the same form.
    """

    def __init__(
        self,
        max_ep: int,
        early_stopping_checker: Checker | None = None,
        *,
        parameter_names: Sequence[str],
        start_values: ArrayLike,
        end_values: ArrayLike,
    ) -> None:
        super().__init__(whole_number("a linear schedule's max_ep", max_ep), early_stopping_checker)
        if isinstance(parameter_names, str) or not 0 < len(set(parameter_names)) == len(parameter_names):
            raise ValueError(f"parameter_names should be a list of distinct names; found {parameter_names!r}")
        self._names = list(parameter_names)
        # With a single episode both keys are 0, and the start values win because they come last.
        self._points: dict[float, dict[str, float]] = {
            max_ep - 1: self._values("end_values", end_values),
            0: self._values("start_values", start_values),
        }

    def get_next_exploration_params(self) -> dict[str, float]:
        """Returns the value of each parameter in episode `current_ep`, by name."""
        episodes = sorted(self._points)
        return {
            name: float(np.interp(self.current_ep, episodes, [self._points[episode][name] for episode in episodes]))
            for name in self._names
        }

    def _values(self, argument: str, given: ArrayLike) -> dict[str, float]:
        try:
            values = np.broadcast_to(np.asarray(given, dtype=float), len(self._names))
            if np.isfinite(values).all():
                return dict(zip(self._names, values.tolist(), strict=True))
        except (TypeError, ValueError):
            pass
        raise ValueError(f"{argument} should be a number, or one for each of {self._names}; found {given!r}")


class TwoPhaseLinearParameterScheduler(LinearParameterScheduler):
    """A `Scheduler` whose parameters change linearly up to one episode, and at another rate after it.

    Args:
        max_ep: The number of episodes.
        early_stopping_checker: A function that can end training early, as for `Scheduler`.
        parameter_names: The names of the parameters, such as `["epsilon"]`.
        split_ep: The episode at which the second phase begins. It is above 0, and at most `max_ep - 1`.
        start_values: The values in the first episode, as one number for all parameters or one for each.
        mid_values: The values in episode `split_ep`, in the same form.
        end_values: The values in the last episode, in the same form.
    """

    def __init__(
        self,
        max_ep: int,
        early_stopping_checker: Checker | None = None,
        *,
        parameter_names: Sequence[str],
        split_ep: float,
        start_values: ArrayLike,
        mid_values: ArrayLike,
        end_values: ArrayLike,
    ) -> None:
        super().__init__(
            max_ep,
            early_stopping_checker,
            parameter_names=parameter_names,
            start_values=start_values,
            end_values=end_values,
        )
        if not isinstance(split_ep, int | float | np.number) or not 0 < split_ep <= max_ep - 1:
            raise ValueError(f"split_ep should be an episode above 0, and at most {max_ep - 1}; found {split_ep!r}")
        self._points[split_ep] = self._values("mid_values", mid_values)
