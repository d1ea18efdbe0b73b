import os
import shutil
import subprocess
import sys

import pytest

from scripts.build_core import LIBRARY, build_extension
from tests.core.test_builds import SANITIZERS
from tests.helpers.system import ROOT, program


@pytest.mark.integration
def test_the_python_module_passes_its_tests_under_the_sanitizers(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", program("gcc"))
    shutil.copytree(ROOT / "runtime/rollcast", tmp_path / "rollcast")
    build_extension(tmp_path / LIBRARY, SANITIZERS)
    runtime = subprocess.run(["gcc", "-print-file-name=libasan.so"], capture_output=True, text=True).stdout.strip()
    variables = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONPATH": str(tmp_path)}
    check = f"import pytest, rollcast.core._native as n; assert {str(tmp_path)!r} in n.__file__; "
    command = [sys.executable, "-c", check + "exit(pytest.main(['-q', 'tests/core/test_functions.py']))"]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
