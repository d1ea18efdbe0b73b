"""The tests. Each folder mirrors a package, `integration` runs whole jobs, and `helpers` is what they share."""

from pathlib import Path

# Stored fixtures are never regenerated, so the modules that they name must keep importing as `tests.NAME`.
__path__.append(str(Path(__file__).parent / "helpers" / "fixture_aliases"))
