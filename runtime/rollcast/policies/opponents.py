"""Finds the opponents that `evaluation.opponents` and `rollcast evaluate --opponent` name."""

import re
from dataclasses import replace

from rollcast.envs.scripted import is_script
from rollcast.errors import UnfixableError
from rollcast.interfaces import Arrays
from rollcast.policies.checkpoint_policy import policy_in
from rollcast.policies.matches import PAST, Opponent
from rollcast.policies.policy_file import read_weights
from rollcast.policies.weights import PolicyWeights, from_checkpoint
from rollcast.storage.bucket import UnreachableError, run_folder_of
from rollcast.storage.envelope import DamagedError
from rollcast.storage.saved_run import SavedRun

# A checkpoint has the snapshots of a league, and the versions that evaluations play against, under these names.
_EARLIER_VERSION = re.compile(r"(?:league|past)-(\d+)(?=/)")


def find_opponent(name: str) -> Opponent:
    """Reads the policy that `name` locates, if it does. For `past`, the caller adds the versions."""
    if name == PAST or is_script(name):
        return Opponent(name, is_past=name == PAST)
    try:
        return Opponent(name, [read_weights(name)[0].without_critics()])
    except UnreachableError:
        raise  # A restart may find the store again.
    except (OSError, DamagedError) as error:
        raise UnfixableError(f"{error}. An opponent is random, past, module:Class, or a policy's path") from None


def past_opponents(location: str, weights: PolicyWeights) -> list[Opponent]:
    """Returns an opponent for each version before `weights` that the run still has. Raises OSError or DamagedError.

    Those are the ones that its newest checkpoint holds, or if it holds none, its checkpoints themselves.
    """
    with SavedRun.open(run_folder_of(location)) as run:
        arrays = run.checkpoint().arrays
        names = {int(found[1]): found[0] for found in map(_EARLIER_VERSION.match, arrays) if found}
        versions = [
            _with_arrays(weights, steps, from_checkpoint(name, weights.spec, arrays))
            for steps, name in sorted(names.items())
            if steps < weights.steps
        ] or [policy_in(run.checkpoint(steps))[0] for steps in run.steps() if 0 < steps < weights.steps]
    if not versions:
        raise FileNotFoundError(f"{location} has no earlier version. To keep some, train with checkpoint.everySteps")
    return [Opponent(f"step {version.steps}", [version], is_past=True) for version in versions]


def _with_arrays(weights: PolicyWeights, steps: int, groups: list[Arrays]) -> PolicyWeights:
    """A snapshot leaves the frozen policies out, because those never change."""
    return replace(weights, steps=steps, arrays=[own or same for own, same in zip(groups, weights.arrays, strict=True)])
