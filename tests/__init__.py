"""The tests. Each folder mirrors a package, `integration` runs whole jobs, and `helpers` is what they share."""

from pathlib import Path

from rollcast.arithmetic import pinned

# Stored fixtures are never regenerated, so the modules that they name must keep importing as `tests.NAME`.
__path__.append(str(Path(__file__).parent / "helpers" / "fixture_aliases"))

# Tests compare jobs with training in their own process, so that needs the same kernels.
with pinned("auto"):
    pass
