"""The sample of a process's arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest

from rollcast.training.fingerprint import numpy_fingerprint


def test_the_fingerprint_is_the_same_in_another_process_and_differs_with_other_kernels():
    kernels = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    if "X86_V3" not in kernels:
        pytest.skip("this CPU has no wider kernels to turn off")
    code = "from rollcast.training.fingerprint import *; print(numpy_fingerprint()['NumPy arithmetic'], end='')"
    same, other = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables, text=True)
        for variables in ({}, {"NPY_DISABLE_CPU_FEATURES": " ".join(kernels)})
    )
    assert same == numpy_fingerprint()["NumPy arithmetic"] != other
