"""Prints pip constraints that hold each of Rollcast's dependencies at the lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"
# Users do not install these, so their bounds promise nothing.
DEVELOPMENT_EXTRAS = ("benchmarks", "dev", "docs")


def lowest_versions(pyproject: str) -> dict[str, str]:
    """The `>=` bound of each dependency that has one, by its name."""
    project = tomllib.loads(pyproject)["project"]
    extras = [extra for name, extra in project["optional-dependencies"].items() if name not in DEVELOPMENT_EXTRAS]
    requirements = [*project["dependencies"], *(requirement for extra in extras for requirement in extra)]
    matches = (re.match(r"([\w.-]+)[^;]*>=\s*([\w.]+)", requirement) for requirement in requirements)
    return {match[1]: match[2] for match in matches if match}


if __name__ == "__main__":
    for name, version in lowest_versions(PYPROJECT.read_text()).items():
        print(f"{name}=={version}")
