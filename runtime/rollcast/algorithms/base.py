"""What every algorithm does alike: it prepares experience, and gives up its state as named arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from rollcast.algorithms.batch import join
from rollcast.algorithms.normalizers import Moments, RewardScaler
from rollcast.algorithms.policy import Arrays, features
from rollcast.algorithms.seat import ALONE, Seat, array_of, seed_torch
from rollcast.algorithms.seen import Seen
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import Array
from rollcast.envs.spec import PolicyGroup
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError
from rollcast.spec.training import RewardClip, Training

Figures = dict[str, float]


@dataclass(frozen=True)
class Lesson:
    """One update's place in the job."""

    update: int
    steps_before: int
    steps_after: int
    progress: float
    """From 0 to 1, before it."""
    breathe: Callable[[], None]
    """To be called between gradient steps, so that actors who wait for the learner get their answers."""


def clipped(rewards: Array, clip: RewardClip | None) -> Array:
    if clip is None:
        return rewards
    return np.asarray(np.sign(rewards) if clip.sign else np.clip(rewards, clip.min, clip.max))


class Algorithm(ABC):
    """Trains the policy of one part of the cast.

    Several learners have the same state and get the same tracks. Each computes the gradient of its own rows.
    """

    networks: nn.Module
    """Those that a policy's file holds."""

    def __init__(self, training: Training, part: PolicyGroup, index: int, seat: Seat = ALONE) -> None:
        self._training, self._spaces, self._index, self._seat = training, part.spaces, index, seat
        self._observations = Moments(part.spaces.observation.size)
        self._columns = training.shards * training.envs_per_shard * len(part.agents)
        self._rewards = RewardScaler(self._columns)
        self._initializer = torch.Generator().manual_seed(int(self._stream(Purpose.WEIGHTS).integers(2**63)))

    def learn(self, tracks: Sequence[Trajectory], lesson: Lesson) -> Figures:
        """One update. Returns its figures, as means over its gradient steps."""
        if clip := self._training.effective_reward_clip:
            tracks = [replace(track, rewards=clipped(track.rewards, clip)) for track in tracks]
        if self._training.network.custom:  # For its dropout.
            seed = self._stream(Purpose.GLOBAL_GENERATORS, 2, lesson.update).integers(2**63)
            seed_torch(int(seed) + self._seat.rank, self._seat.device)
        self._remember(tracks)
        figures = self._learn([track for track in tracks if len(track.rewards)], lesson)
        if self._training.network.custom:  # Its batch statistics have followed each learner's own rows.
            for value in self._tensors().values():
                self._seat.take_first(value)
        faults = [name for name, value in figures.items() if not np.isfinite(value)]
        if faults or not all(parameter.isfinite().all() for parameter in self.networks.parameters()):
            raise UnfixableError(
                f"the loss is NaN or infinite ({', '.join(faults) or 'its gradient'}) at step {lesson.steps_after}; "
                "try a lower learningRate, or normalize"
            )
        return figures

    def policy(self) -> Arrays:
        """The weights and the observation normalizer, as they are now."""
        weights = {name: array_of(value).copy() for name, value in self.networks.state_dict().items()}
        return weights | self._normalizer()

    def state(self) -> Arrays:
        """Everything that learning has changed."""
        arrays = {name: array_of(value) for name, value in self._tensors().items()}
        for prefix, moments in self._moments().items():
            arrays |= {f"{prefix}.{name}": array for name, array in moments.state.items()}
        return arrays

    def load(self, state: Arrays) -> None:
        for name, value in self._tensors().items():
            if (saved := state[name].shape if name in state else "absent") != value.shape:
                raise UnfixableError(
                    f"the network has changed: {name} is {saved} in the checkpoint, and now {(*value.shape,)}"
                )
            value.copy_(torch.tensor(state[name]))
        for prefix, moments in self._moments().items():
            moments.state = {name: state[f"{prefix}.{name}"].copy() for name in moments.state}

    def adopt(self, policy: Arrays, steps: int) -> None:
        """Starts from a policy with the same arrays as `policy()`, whose normalizer has seen `steps` observations."""
        self.networks.load_state_dict({name: torch.tensor(policy[name]) for name in self.networks.state_dict()})
        if self._training.normalize.observations:
            self._observations.assume(steps, policy["normalizer.mean"], policy["normalizer.std"])

    def _remember(self, tracks: Sequence[Trajectory]) -> None:  # noqa: B027
        """Sees every track before `_learn`, the empty ones too."""

    @abstractmethod
    def _learn(self, tracks: list[Trajectory], lesson: Lesson) -> Figures:
        """`tracks` may be empty, if this part's agents had no turn."""

    @abstractmethod
    def _other_tensors(self) -> Mapping[str, Mapping[str, Tensor]]:
        """The state beside `networks`, in named groups."""

    def _stream(self, purpose: Purpose, *counters: int) -> np.random.Generator:
        return stream(self._training.seed, purpose, *counters, *([self._index] if self._index else []))

    def _take_in(self, tracks: Sequence[Trajectory]) -> None:
        """Moves the normalizers."""
        normalize = self._training.normalize
        if not (normalize.observations or normalize.rewards):
            return
        track = join(tracks)
        if normalize.observations:
            self._observations.update(self._spaces.flatten(track.observations[:-1][track.valid]))
        if normalize.rewards:
            self._rewards.follow(track, self._training.algorithm.settings.gamma)

    def _scaled(self, rewards: Array) -> Array:
        return self._rewards.scale(rewards) if self._training.normalize.rewards else rewards

    def _seen(self, records: Array) -> Seen:
        seat, allowed = self._seat, self._spaces.action_mask(records)
        forbidden = None if allowed is None else ~allowed
        rows = seat.tensor(features(self._spaces, self._normalizer(), records))
        images = tuple(seat.put(torch.from_numpy(image)) for image in self._spaces.images(records))
        return Seen(rows, None if forbidden is None else seat.put(torch.from_numpy(forbidden)), images)

    def _means(self, names: Sequence[str], rows: Sequence[Sequence[Tensor]], shares: Sequence[float]) -> Figures:
        """Of each figure over the gradient steps, if there were any. `shares` are this learner's, of each step."""
        if not rows:
            return {}
        table = array_of(torch.stack([value for row in rows for value in row])).reshape(len(rows), -1)
        means = self._seat.total((table * np.array(shares, float)[:, None]).mean(axis=0))
        return dict(zip(names, means.tolist(), strict=True))

    def _normalizer(self) -> Arrays:
        if not self._training.normalize.observations:
            return {}
        return {"normalizer.mean": self._observations.state["mean"], "normalizer.std": self._observations.std}

    def _tensors(self) -> dict[str, Tensor]:
        groups = {"weights": self.networks.state_dict(), **self._other_tensors()}
        return {f"{prefix}.{name}": value for prefix, group in groups.items() for name, value in group.items()}

    def _moments(self) -> dict[str, Moments]:
        return {"observations": self._observations, "rewards": self._rewards}
