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
from rollcast.algorithms.seen import Seen
from rollcast.envs.cast import Part
from rollcast.envs.rollout import Track
from rollcast.envs.seeds import Purpose, stream
from rollcast.envs.spaces import Array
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


def tensor(array: Array) -> Tensor:
    """A copy: torch's results differ for memory that lies where a file or a message left it."""
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else torch.int64)


class Algorithm(ABC):
    """Trains the policy of one part of the cast."""

    networks: nn.Module
    """Those that a policy's file holds."""

    def __init__(self, training: Training, part: Part, index: int) -> None:
        self._training, self._spaces, self._index = training, part.spaces, index
        self._observations = Moments(part.spaces.observation.size)
        self._columns = training.shards * training.envs_per_shard * len(part.agents)
        self._rewards = RewardScaler(self._columns)
        self._initializer = torch.Generator().manual_seed(int(self._stream(Purpose.WEIGHTS).integers(2**63)))

    def learn(self, tracks: Sequence[Track], lesson: Lesson) -> Figures:
        """One update. Returns its figures, as means over its gradient steps."""
        if clip := self._training.effective_reward_clip:
            tracks = [replace(track, rewards=clipped(track.rewards, clip)) for track in tracks]
        if self._training.network.custom:  # For its dropout.
            seed = self._stream(Purpose.GLOBAL_GENERATORS, 2, lesson.update).integers(2**63)
            torch.default_generator.manual_seed(int(seed))
        self._remember(tracks)
        figures = self._learn([track for track in tracks if len(track.rewards)], lesson)
        faults = [name for name, value in figures.items() if not np.isfinite(value)]
        if faults or not all(parameter.isfinite().all() for parameter in self.networks.parameters()):
            raise UnfixableError(
                f"the loss is NaN or infinite ({', '.join(faults) or 'its gradient'}) at step {lesson.steps_after}; "
                "try a lower learningRate, or normalize"
            )
        return figures

    def policy(self) -> Arrays:
        """The weights and the observation normalizer, as they are now."""
        weights = {name: value.numpy().copy() for name, value in self.networks.state_dict().items()}
        return weights | self._normalizer()

    def state(self) -> Arrays:
        """Everything that learning has changed."""
        arrays = {name: value.numpy() for name, value in self._tensors().items()}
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

    def _remember(self, tracks: Sequence[Track]) -> None:  # noqa: B027
        """Sees every track before `_learn`, the empty ones too."""

    @abstractmethod
    def _learn(self, tracks: list[Track], lesson: Lesson) -> Figures:
        """`tracks` may be empty, if this part's agents had no turn."""

    @abstractmethod
    def _other_tensors(self) -> Mapping[str, Mapping[str, Tensor]]:
        """The state beside `networks`, in named groups."""

    def _stream(self, purpose: Purpose, *counters: int) -> np.random.Generator:
        return stream(self._training.seed, purpose, *counters, *([self._index] if self._index else []))

    def _take_in(self, tracks: Sequence[Track]) -> Track:
        """Joins the tracks, and moves the normalizers."""
        track, normalize = join(tracks), self._training.normalize
        if normalize.observations:
            self._observations.update(self._spaces.rows(track.observations[:-1][track.valid]))
        if normalize.rewards:
            self._rewards.follow(track, self._training.algorithm.settings.gamma)
        return track

    def _scaled(self, rewards: Array) -> Array:
        return self._rewards.scale(rewards) if self._training.normalize.rewards else rewards

    def _seen(self, records: Array) -> Seen:
        forbidden = self._spaces.forbidden(records)
        rows = tensor(features(self._spaces, self._normalizer(), records))
        images = tuple(torch.from_numpy(image) for image in self._spaces.images(records))
        return Seen(rows, None if forbidden is None else torch.from_numpy(forbidden), images)

    def _normalizer(self) -> Arrays:
        if not self._training.normalize.observations:
            return {}
        return {"normalizer.mean": self._observations.state["mean"], "normalizer.std": self._observations.std}

    def _tensors(self) -> dict[str, Tensor]:
        groups = {"weights": self.networks.state_dict(), **self._other_tensors()}
        return {f"{prefix}.{name}": value for prefix, group in groups.items() for name, value in group.items()}

    def _moments(self) -> dict[str, Moments]:
        return {"observations": self._observations, "rewards": self._rewards}


def means(names: Sequence[str], rows: Sequence[Sequence[Tensor]]) -> Figures:
    """Of each figure over the gradient steps, if there were any."""
    if not rows:
        return {}
    table = torch.stack([value for row in rows for value in row]).double().view(len(rows), -1)
    return dict(zip(names, table.mean(0).tolist(), strict=True))
