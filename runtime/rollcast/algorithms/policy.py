"""Acting with a policy. Its perceptrons run in NumPy, and `networks` has the same arithmetic in torch, for learning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from rollcast.algorithms.drawing import best_actions, unscaled
from rollcast.algorithms.normalizers import standardize
from rollcast.algorithms.trunk_plan import TrunkPlan
from rollcast.envs.replayable import ReplayableEnv
from rollcast.envs.spaces import Array, Spaces
from rollcast.envs.spec import EnvSpec
from rollcast.extras import require
from rollcast.imports import without_users_folders

if TYPE_CHECKING:
    from rollcast.algorithms.trunk import ActingTrunk

Arrays = dict[str, Array]


@dataclass(frozen=True)
class Blueprint:
    """What all versions of a job's policies have in common."""

    cast: EnvSpec
    algorithm: str
    activation: str
    trunk: TrunkPlan = field(default_factory=TrunkPlan)


@dataclass(frozen=True)
class Snapshot:
    """One version of a job's policies, with their normalizers."""

    steps: int
    """The environment steps that it has learned from."""
    updates: int
    blueprint: Blueprint
    parts: list[Arrays]

    def for_acting(self) -> "Snapshot":
        parts = [{name: a for name, a in arrays.items() if not name.startswith("critic")} for arrays in self.parts]
        return replace(self, parts=parts)


def flattened(cast: EnvSpec, parts: list[Arrays]) -> Arrays:
    """As a file has them. With several agents, each name starts with its policy's."""
    if cast.single_agent:
        return parts[0]
    return {f"{p.name}/{name}": a for p, arrays in zip(cast.groups, parts, strict=True) for name, a in arrays.items()}


def by_part(cast: EnvSpec, arrays: Arrays) -> list[Arrays]:
    """The reverse of `flattened`."""
    if cast.single_agent:
        return [arrays]
    parts: dict[str, Arrays] = {part.name: {} for part in cast.groups}
    for key, array in arrays.items():
        part, _, name = key.rpartition("/")
        parts[part][name] = array
    return list(parts.values())


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def features(spaces: Spaces, normalizer: Arrays, records: Array) -> Array:
    """A batch of records as a network takes them."""
    rows = spaces.flatten(records)
    if "normalizer.mean" in normalizer:
        rows = standardize(rows, normalizer["normalizer.mean"], normalizer["normalizer.std"])
    return rows.astype(np.float32)


class Policy:
    """A trained policy. It needs torch only for images, an LSTM or a network of your own."""

    def __init__(self, snapshot: Snapshot, part: int = 0) -> None:
        self.steps, self.blueprint, arrays = snapshot.steps, snapshot.blueprint, snapshot.parts[part]
        self.spaces = self.blueprint.cast.groups[part].spaces
        self._algorithm, self._tanh = self.blueprint.algorithm, self.blueprint.activation == "tanh"
        # Copied: the last bits of a product depend on where in memory its factors lie.
        self.arrays = {name: array.copy() for name, array in arrays.items() if not name.startswith("trunk.")}
        """All but the trunk's, and the layers' weights."""
        self.layers = {name: self._layers(name) for name in ("policy", "critic", "critic2")}
        self.trunk: ActingTrunk | None = None
        if self.blueprint.trunk.applies_to(self.spaces):
            require("train", "torch")
            with without_users_folders():
                module = import_module("rollcast.algorithms.trunk")
            self.trunk = module.ActingTrunk(self.spaces, self.blueprint.trunk, under("trunk.", arrays))
        self.reset()

    def reset(self) -> None:
        """Call it as each episode starts: a recurrent policy remembers what `act` has seen since."""
        self._memory = np.zeros((1, self.blueprint.trunk.memory), np.float32)

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The deterministic action, in the environment's own space. `mask` is an agent's `info["action_mask"]`."""
        return self.spaces.action.to_env_actions(self.decide(self.spaces.pack(observation, mask)[None]))[0]

    def value(self, observation: Any, mask: Any = None) -> float:
        """The critic's output, or the Q value of `act`'s action. With `normalize.rewards`, in scaled rewards.

        It leaves a recurrent policy's memory as it is, so ask before `act`.
        """
        records = self.spaces.pack(observation, mask)[None]
        rows, _ = self._encode(records, self._memory)
        if self._algorithm == "sac":
            rows = np.concatenate([rows, unscaled(self.spaces.action, self.decide(records))], axis=1)
            return min(float(self._forward(name, rows)[0, 0]) for name in ("critic", "critic2"))
        value = float(self._forward("critic", rows)[0, 0]) if self.layers["critic"] else 0.0
        if self._algorithm == "dqn":
            centre = self._forward("policy", rows).mean() if self.layers["critic"] else 0.0
            value += float(self.outputs(records).max() - centre)
        return value

    def decide(self, records: Array) -> Array:
        outputs = self.outputs(records, self._memory)
        if width := self._memory.shape[1]:
            outputs, self._memory = outputs[:, :-width], outputs[:, -width:]
        return best_actions(self._algorithm, self.spaces.action, outputs)

    def outputs(self, records: Array, memory: Array | None = None) -> Array:
        """All that `drawing` needs: the scores of the choices, the means, and the log deviations. Then, from a
        recurrent policy, the memory that follows `memory`."""
        rows, memory = self._encode(records, self._memory if memory is None else memory)
        return self.completed(records, self._forward("policy", rows), memory)

    def completed(self, records: Array, outputs: Array, memory: Array) -> Array:
        """`outputs`, from those of the last layer."""
        if (allowed := self.spaces.action_mask(records)) is not None:
            outputs[~allowed] = -np.inf
        if "log_std" in self.arrays:
            outputs = np.concatenate([outputs, self.arrays["log_std"][None].repeat(len(outputs), axis=0)], axis=1)
        return np.concatenate([outputs, memory], axis=1) if memory.size else outputs

    def _encode(self, records: Array, memory: Array) -> tuple[Array, Array]:
        rows = features(self.spaces, self.arrays, records)
        return self.trunk.step(rows, self.spaces.images(records), memory) if self.trunk else (rows, memory)

    def _layers(self, network: str) -> list[tuple[Array, Array]]:
        names = takewhile(lambda name: f"{name}.bias" in self.arrays, (f"{network}.{index}" for index in count()))
        return [(self.arrays.pop(f"{name}.weight").T.copy(), self.arrays[f"{name}.bias"]) for name in names]

    def _forward(self, network: str, rows: Array) -> Array:
        for index, (weight, bias) in enumerate(self.layers[network]):
            if index:
                np.tanh(rows, out=rows) if self._tanh else np.maximum(rows, 0, out=rows)
            rows = rows.dot(weight)
            rows += bias
        return rows


class Team(Mapping[str, Policy]):
    """The trained policies of a multi-agent job, by agent."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.steps, self.cast = snapshot.steps, snapshot.blueprint.cast
        self.policies = [Policy(snapshot, part) for part in range(len(snapshot.parts))]
        self._by_agent = {a: p for part, p in zip(self.cast.groups, self.policies, strict=True) for a in part.agents}

    def act(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None) -> dict[Any, Any]:
        """A deterministic action for each agent in `observations`. `infos` may hold their action masks."""
        masks = {agent: info.get("action_mask") for agent, info in (infos or {}).items()}
        return {agent: self[agent].act(observation, masks.get(agent)) for agent, observation in observations.items()}

    def watch(self, stage: ReplayableEnv) -> None:
        """For `play`: a recurrent policy forgets as each episode starts."""
        for policy in () if stage.length else self.policies:
            policy.reset()

    def decide(self, agent: str, record: Array) -> Any:
        return self._by_agent[agent].decide(record[None])[0]

    def __getitem__(self, agent: Any) -> Policy:
        return self._by_agent[str(agent)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_agent)

    def __len__(self) -> int:
        return len(self._by_agent)
