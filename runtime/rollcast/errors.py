"""The error that the parts of training share, and how to tell a machine's failure from a user's mistake."""

import errno
import re

# Torch's classes are known by name, because actors and supervisors do not import torch.
_TORCH_CLASSES = frozenset(
    {"OutOfMemoryError", "AcceleratorError", "CudaError", "DeferredCudaCallError", "DistBackendError"}
)
# Torch raises most of these as a plain RuntimeError.
_MACHINE_MESSAGE = re.compile(
    r"DefaultCPUAllocator: |std::bad_alloc|Cannot allocate memory|(CUDA|HIP|MPS backend|XPU) out of memory"
    r"|(CUDA|HIP)( driver| runtime)? error|cuDNN (Frontend )?error|NCCL (error|communicator)|nccl[A-Z]\w+Error"
    r"|\b(CUDNN|CUBLAS|CUSOLVER|CUSPARSE)_STATUS_|\bCUDA_ERROR_"
)


class UnfixableError(Exception):
    """A mistake that no retry or restart can mend. Its message is all that the user needs."""


def is_machine_failure(error: BaseException) -> bool:
    """Whether `error`, or an error that caused it, means that memory ran out or that a GPU failed.

    A new process may not meet such an error again, so it must not be reported as a mistake in the job or its files.
    """
    seen: set[int] = set()
    waiting = [error]
    while waiting:
        current = waiting.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        if _comes_from_machine(current):
            return True
        cause = current.__cause__ if current.__suppress_context__ else current.__context__
        if cause is not None:
            waiting.append(cause)
        if isinstance(current, BaseExceptionGroup):
            waiting += current.exceptions
    return False


def _comes_from_machine(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    if any(kind.__name__ in _TORCH_CLASSES and kind.__module__.startswith("torch") for kind in type(error).__mro__):
        return True
    return isinstance(error, RuntimeError) and _MACHINE_MESSAGE.search(str(error)) is not None
