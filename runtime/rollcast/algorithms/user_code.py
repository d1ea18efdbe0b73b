"""What running a user's algorithm takes, whether it is a `CustomAlgorithm` or a subclass of a built-in one."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from torch import Tensor, nn

from rollcast.errors import UnfixableError, is_machine_failure
from rollcast.imports import find_callable
from rollcast.models.attributes import UnsavableError

T = TypeVar("T")
CLASS, GRADIENTS = "__class__", "__gradients__"
"""These are saved beside the instance's own attributes."""


def find_subclass(name: str, base: type[T], public_name: str) -> type[T]:
    """Imports the user's class. Call it within `explained_errors`."""
    cls = find_callable(name)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise UnsavableError(f"it should be a subclass of {public_name}")
    return cls


def package_of(instance: object) -> str:
    """Returns the user's own package, whose objects a checkpoint looks into."""
    return type(instance).__module__.partition(".")[0]


@contextmanager
def explained_errors(name: str, what: str) -> Iterator[None]:
    """A mistake in the user's algorithm ends the job with its cause, because a restart would repeat it."""
    try:
        yield
    except UnfixableError:
        raise
    except (UnsavableError, ImportError) as error:
        raise UnfixableError(f"the algorithm {name} {what}: {error}") from None
    except (Exception, SystemExit) as error:
        if is_machine_failure(error):
            raise
        raise UnfixableError(f"the algorithm {name} {what}:\n{traceback.format_exc().strip()}") from None


def gradients_in(owners: Iterable[object]) -> list[tuple[Tensor | None, bool]]:
    """Returns what `restore_gradients` needs, because gradients can add up from one update to the next."""
    return [(leaf.grad, leaf.requires_grad) for leaf in _leaves(owners)]


def restore_gradients(owners: Iterable[object], gradients: Any) -> None:
    for leaf, (gradient, learns) in zip(_leaves(owners), gradients, strict=False):
        leaf.requires_grad_(learns).grad = None if gradient is None else gradient.to(leaf.device)


def _leaves(owners: Iterable[object]) -> list[Tensor]:
    owners = list(owners)
    found: list[Tensor] = [leaf for owner in owners if isinstance(owner, nn.Module) for leaf in owner.parameters()]
    found += [owner for owner in owners if isinstance(owner, Tensor) and owner.is_leaf and owner.requires_grad]
    return list({id(leaf): leaf for leaf in found}.values())
