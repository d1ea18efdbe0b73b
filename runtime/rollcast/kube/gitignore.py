"""Decides which entries of a folder Git would ignore."""

import re
from collections.abc import Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from rollcast.errors import UnfixableError

# pathspec lets a pattern match everything below a folder that it names, while Git tests each entry's own path. So
# patterns and paths both end in one more name, which no folder on the way can have.
_END = "/.git"


class IgnoreFile:
    """The patterns of the .gitignore in `folder`."""

    def __init__(self, folder: Path, lines: Sequence[str]) -> None:
        lines = [line if line.endswith("\\ ") else line.rstrip() for line in lines if not line.startswith("#")]
        # To Git, a pattern that ends in the middle of an escape matches nothing.
        lines = [line for line in lines if line.removeprefix("!").strip("/") and line.replace("\\\\", "")[-1:] != "\\"]
        self._folder = folder
        self._for_folders = GitIgnoreSpec.from_lines(map(_for_whole_path, lines))
        self._for_files = GitIgnoreSpec.from_lines(_for_whole_path(line) for line in lines if not line.endswith("/"))

    def verdict(self, path: Path, *, is_folder: bool) -> bool | None:
        """Whether the last pattern that matches an entry ignores it, or None if none matches."""
        spec = self._for_folders if is_folder else self._for_files
        return spec.check_file(path.relative_to(self._folder).as_posix() + _END).include


def ignores_in(folder: Path) -> list[IgnoreFile]:
    """The folder's own .gitignore, if it has one. Raises UnfixableError or OSError."""
    if not (path := folder / ".gitignore").is_file():
        return []
    try:
        return [IgnoreFile(folder, path.read_text("utf-8-sig").splitlines())]
    except (ValueError, re.error) as error:
        raise UnfixableError(f"cannot read {path}: {str(error).replace(_END, '')}") from None


def ignores_above(root: Path) -> list[IgnoreFile]:
    """The .gitignore files between the top of the folder's repository, if it is in one, and the folder."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    ignores, folder = list[IgnoreFile](), top
    for name in root.relative_to(top).parts:
        ignores += ignores_in(folder)
        if is_ignored(folder := folder / name, ignores, is_folder=True):
            return []  # A folder that the repository ignores whole, such as a run's code, has been named on purpose.
    return ignores


def is_ignored(path: Path, ignores: Sequence[IgnoreFile], *, is_folder: bool) -> bool:
    """Judges an entry of a folder that is not ignored itself. The nearest file that mentions the entry decides."""
    verdicts = (file.verdict(path, is_folder=is_folder) for file in reversed(ignores))
    return next((one for one in verdicts if one is not None), False)


def _for_whole_path(line: str) -> str:
    pattern = line.removeprefix("!").removesuffix("/")
    start = "" if "/" in pattern else "**/"
    at_least_one_name = "/*" if pattern.rpartition("/")[2] == "**" else ""
    return f"{'!' * line.startswith('!')}{start}{pattern}{at_least_one_name}{_END}"
