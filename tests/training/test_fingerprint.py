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
    code = (
        "import sys, rollcast.arithmetic\n"
        "with rollcast.arithmetic.pinned(sys.argv[1]):\n"
        "    from rollcast.training.fingerprint import numpy_fingerprint\n"
        "    print(numpy_fingerprint()['NumPy arithmetic'], end='')"
    )
    variables = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(kernels)}
    same, other = (
        subprocess.check_output([sys.executable, "-c", code, mode], env=variables, text=True)
        for mode in ("auto", "native")
    )
    assert same == numpy_fingerprint()["NumPy arithmetic"] != other
