"""Comparisons with the last release mean something only if its processes really run the released code."""

from tests.helpers.releases import RELEASED_VERSION, released_python, released_rollcast, released_source


def test_the_command_is_the_released_one():
    assert released_rollcast("--version").stdout.split()[-1] == RELEASED_VERSION


def test_a_subprocess_of_a_released_process_imports_the_released_packages():
    child = "import rollcast, rollcast_operator; print(rollcast.__file__, rollcast_operator.__file__)"
    result = released_python("-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])")
    packages = ["runtime/rollcast", "operator/rollcast_operator"]
    assert result.stdout.split() == [str(released_source() / package / "__init__.py") for package in packages]
