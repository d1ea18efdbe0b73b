"""Runs a user's `CustomAlgorithm` as one of ours. A mistake in it ends the job with its cause."""

import copy
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from rollcast.algorithms.autograd.base import TorchOnPolicyAlgorithm
from rollcast.algorithms.base import AlgorithmConfig
from rollcast.algorithms.custom import Batch, CustomAlgorithm
from rollcast.algorithms.on_policy import OnPolicyBatch
from rollcast.algorithms.returns import gae
from rollcast.algorithms.trajectories import next_observations, non_empty
from rollcast.envs.seeds import Purpose
from rollcast.envs.trajectory import Trajectory
from rollcast.errors import UnfixableError, is_machine_failure
from rollcast.imports import find_callable
from rollcast.interfaces import Arrays, Metrics, State, UpdateContext
from rollcast.models.attributes import UnsavableError, load_attributes, save_attributes
from rollcast.policies.weights import add_prefix, strip_prefix
from rollcast.spec.algorithms import CustomSettings

# They are saved beside the instance's own attributes.
_CLASS, _GRADIENTS = "__class__", "__gradients__"


class CustomAdapter(TorchOnPolicyAlgorithm):
    """Gives the user's instance its batches, seeds the global generators for it, and saves its attributes."""

    settings: CustomSettings

    def __init__(self, config: AlgorithmConfig) -> None:
        super().__init__(config)
        self.instance = self._make_instance()

    def train(self, trajectories: Sequence[Trajectory], context: UpdateContext) -> Metrics:
        if not (trajectories := non_empty(trajectories)):
            return {}
        batch = self._user_batch(self.make_batch(trajectories), context.progress)
        self._seed_global_generators(1, context.update)
        with self._explain_errors("failed in learn"):
            metrics: Mapping[Any, Any] = self.instance.learn(batch) or {}
            return {str(name): float(v.detach() if isinstance(v, Tensor) else v) for name, v in metrics.items()}

    def load_weights(self, weights: Arrays, steps: int) -> None:
        super().load_weights(weights, steps)
        self.instance = self._make_instance()  # Its constructor may have copied the network.

    def state_dict(self) -> State:
        attributes = {name: value for name, value in vars(self.instance).items() if value is not self.networks}
        attributes |= {
            _CLASS: type(self.instance),
            _GRADIENTS: [(one.grad, one.requires_grad) for one in self._leaves()],
        }
        with self._explain_errors("cannot be saved"):
            own = save_attributes(attributes, self._package, algorithm=True, known=[self.instance, self.networks])
        return State(arrays=super().state_dict().arrays | add_prefix("custom.", own))

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        attributes, own = vars(self.instance) | {_CLASS: type(self.instance)}, strip_prefix("custom.", state.arrays)
        with self._explain_errors("cannot be restored"):
            unrestored = load_attributes(attributes, own, self._package, algorithm=True, device=self.dist.device)
            gradients: Any = attributes.pop(_GRADIENTS, [])
            vars(self.instance).update({name: value for name, value in attributes.items() if name != _CLASS})
            for leaf, (gradient, learns) in zip(self._leaves(), gradients, strict=False):
                leaf.requires_grad_(learns).grad = None if gradient is None else gradient.to(leaf.device)
        self.note_unrestored(f"the algorithm {self.settings.name}", unrestored)

    @property
    def _package(self) -> str:
        return type(self.instance).__module__.partition(".")[0]

    def _leaves(self) -> list[Tensor]:
        """Returns the tensors in which gradients can add up from one update to the next."""
        owners = [self.networks, *(value for _, value in sorted(vars(self.instance).items()))]
        found: list[Tensor] = [leaf for owner in owners if isinstance(owner, nn.Module) for leaf in owner.parameters()]
        found += [owner for owner in owners if isinstance(owner, Tensor) and owner.is_leaf and owner.requires_grad]
        return list({id(leaf): leaf for leaf in found}.values())

    def _make_instance(self) -> CustomAlgorithm:
        self._seed_global_generators(0, 0)
        with self._explain_errors("could not be made"):
            cls = find_callable(self.settings.name)
            if not (isinstance(cls, type) and issubclass(cls, CustomAlgorithm)):
                raise UnsavableError("it should be a subclass of rollcast.CustomAlgorithm")
            return cls(self.networks, **copy.deepcopy(self.settings.config))

    def _user_batch(self, batch: OnPolicyBatch, progress: float) -> Batch:
        trajectory, valid, tensor = batch.trajectory, batch.trajectory.valid, self.dist.tensor

        def advantages(lambda_: float) -> tuple[Tensor, Tensor]:
            estimates = gae(trajectory, batch.values, batch.final_values, self.settings.gamma, lambda_)
            return tensor(estimates[valid]), tensor((estimates + batch.values[:-1])[valid])

        return Batch(
            observations=batch.observations,
            actions=tensor(trajectory.actions[valid]),
            log_probs=tensor(trajectory.log_probs[valid]),
            rewards=tensor(trajectory.rewards[valid]),
            next_observations=self.obs_batch(next_observations(trajectory)[valid]),
            terminated=tensor((trajectory.done & ~trajectory.truncated)[valid]).bool(),
            truncated=tensor(trajectory.truncated[valid]).bool(),
            progress=progress,
            advantages=advantages,
        )

    def _seed_global_generators(self, *counters: int) -> None:
        self.seed_global_generators(int(self.rng(Purpose.GLOBAL_GENERATORS, *counters).integers(2**32)))

    @contextmanager
    def _explain_errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except UnfixableError:
            raise
        except (UnsavableError, ImportError) as error:
            raise UnfixableError(f"the algorithm {self.settings.name} {what}: {error}") from None
        except (Exception, SystemExit) as error:
            if is_machine_failure(error):
                raise
            cause = traceback.format_exc().strip()
            raise UnfixableError(f"the algorithm {self.settings.name} {what}:\n{cause}") from None
