"""Runs a user's own algorithm as one of ours, so that a mistake in it ends the job with its cause."""

import copy
import random
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import Tensor

from rollcast.algorithms.attributes import UnsavableError, load_attributes, save_attributes
from rollcast.algorithms.base import Figures, Lesson
from rollcast.algorithms.batch import advantages, following
from rollcast.algorithms.custom import Batch, CustomAlgorithm
from rollcast.algorithms.on_policy import ActorCriticAlgorithm
from rollcast.algorithms.policy import Arrays, under
from rollcast.algorithms.seat import ALONE, Seat, seed_torch
from rollcast.envs.seeds import Purpose
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.imports import find_callable
from rollcast.spec.training import Training


class CustomHost(ActorCriticAlgorithm):
    def __init__(self, training: Training, part: PolicyGroup, index: int, seat: Seat = ALONE) -> None:
        assert training.algorithm.custom
        self._settings = settings = training.algorithm.custom
        super().__init__(training, part, index, seat, settings.initial_log_std)
        self.networks.policy.plain = self.networks.critic.plain = True
        self._make()

    def state(self) -> Arrays:
        with self._explained("cannot be saved"):
            own = save_attributes({name: v for name, v in vars(self._own).items() if v is not self.networks})
        return super().state() | {f"custom.{name}": array for name, array in own.items()}

    def load(self, state: Arrays) -> None:
        super().load(state)
        with self._explained("cannot be restored"):
            load_attributes(vars(self._own), under("custom.", state), self._seat.device)

    def adopt(self, policy: Arrays, steps: int) -> None:
        super().adopt(policy, steps)
        self._make()  # It may have copied the network.

    def _make(self) -> None:
        self._seed(0, 0)
        with self._explained("could not be made"):
            cls = find_callable(self._settings.name)
            if not (isinstance(cls, type) and issubclass(cls, CustomAlgorithm)):
                raise UnsavableError("it should be a subclass of rollcast.CustomAlgorithm")
            self._own = cls(self.networks, **copy.deepcopy(self._settings.config))

    def _learn(self, tracks: list[Trajectory], lesson: Lesson) -> Figures:
        if not tracks:
            return {}
        track, seen, values, final_values, _ = self._appraise(tracks)
        valid, tensor = track.valid, self._seat.tensor

        def estimate(lambda_: float) -> tuple[Tensor, Tensor]:
            estimates = advantages(track, values, final_values, self._settings.gamma, lambda_)
            return tensor(estimates[valid]), tensor((estimates + values[:-1])[valid])

        actions, log_probs, rewards = (tensor(a[valid]) for a in (track.actions, track.log_probs, track.rewards))
        terminated, truncated = (tensor(a[valid]).bool() for a in (track.done & ~track.truncated, track.truncated))
        after = self._seen(following(track)[valid])
        batch = Batch(seen, actions, log_probs, rewards, after, terminated, truncated, lesson.progress, estimate)
        self._seed(1, lesson.update)
        with self._explained("failed in learn"):
            figures: Mapping[Any, Any] = self._own.learn(batch) or {}
            return {str(name): float(v.detach() if isinstance(v, Tensor) else v) for name, v in figures.items()}

    def _other_tensors(self) -> Mapping[str, Mapping[str, Tensor]]:
        return {}

    def _seed(self, *counters: int) -> None:
        """So that it may draw from the global generators, whose state then needs no saving."""
        seed = int(self._stream(Purpose.GLOBAL_GENERATORS, *counters).integers(2**32))
        random.seed(seed)
        np.random.seed(seed)
        seed_torch(seed, self._seat.device)

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except UnfixableError:
            raise
        except (UnsavableError, ImportError) as error:
            raise UnfixableError(f"the algorithm {self._settings.name} {what}: {error}") from None
        except (Exception, SystemExit):
            cause = traceback.format_exc().strip()
            raise UnfixableError(f"the algorithm {self._settings.name} {what}:\n{cause}") from None
