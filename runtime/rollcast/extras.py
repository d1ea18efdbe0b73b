"""Optional parts of the distribution."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(extra: str, *modules: str) -> None:
    """Raises, with the install command, unless `modules` are installed. It imports none of them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise MissingExtraError(
            f"this needs {' and '.join(missing)}, from the extra rollcast[{extra}]: "
            f'run pip install ".[{extra}]" in a clone of Rollcast'
        )


def require_torch(reason: str) -> None:
    """Raises unless torch is installed. `reason` says why the job needs it."""
    try:
        require("train", "torch")
    except MissingExtraError as error:
        raise MissingExtraError(f"{error}. The job needs torch because {reason}") from None


def version_mismatches(requirements: Iterable[str]) -> Iterator[str]:
    """Yields a sentence for each name==version that is not installed here. One with a marker may not apply at all."""
    from importlib import metadata

    for requirement in requirements:
        name, _, wanted = (part.strip() for part in requirement.partition("=="))
        try:
            found = metadata.version(name.partition("[")[0])
        except metadata.PackageNotFoundError:
            found = "none"
        if ";" not in wanted and wanted not in (found, found.partition("+")[0]):
            yield f"spec.code.requirements has {requirement}, but a local run uses the installed version: {found}"
