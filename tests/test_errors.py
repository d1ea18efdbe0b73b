import errno

import pytest
import torch

from rollcast.errors import UnfixableError, is_machine_failure


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        torch.OutOfMemoryError("Tried to allocate 20.00 MiB"),
        RuntimeError("CUDA error: uncorrectable ECC error encountered"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"),
        RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled system error"),
    ],
    ids=repr,
)
def test_a_failure_of_the_machine_is_known_also_as_a_cause(error):
    outer = ValueError("The network could not be built.")
    outer.__cause__ = error

    assert is_machine_failure(error)
    assert is_machine_failure(outer)
    assert is_machine_failure(ExceptionGroup("Two errors", [KeyError(), outer]))


def test_the_error_of_torchs_cpu_allocator_is_a_failure_of_the_machine():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)

    assert is_machine_failure(raised.value)


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("mat1 and mat2 shapes cannot be multiplied (1x4 and 8x2)"),
        RuntimeError("Expected all tensors to be on the same device, but found cuda:0 and cpu"),
        OSError(errno.ENOENT, "No such file or directory"),
        UnfixableError("This torch has no CUDA."),
    ],
    ids=repr,
)
def test_a_mistake_is_not_a_failure_of_the_machine(error):
    error.__cause__ = error

    assert not is_machine_failure(error)
