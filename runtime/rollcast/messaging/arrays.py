"""Converts NumPy arrays and torch tensors to raw bytes and back."""

import ast
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rollcast.messaging.errors import CodecError

# NumPy has no bfloat16, float8 or complex32, so such tensors travel as integers of the same width.
_INTEGER_OF_WIDTH = {1: "uint8", 2: "int16", 4: "int32", 8: "int64", 16: "complex128"}


def describe(dtype: np.dtype[Any]) -> str:
    """Returns a dtype as text. Raises `CodecError` for a dtype that holds pointers."""
    if dtype.hasobject or dtype.kind == "T":
        raise CodecError(f"cannot send a NumPy array of dtype {dtype}")
    return dtype.str if dtype.names is None else repr(np.lib.format.dtype_to_descr(dtype))


def snapshot(array: NDArray[Any]) -> memoryview:
    """Returns a copy of the array's bytes in C order."""
    return np.array(array, order="C").reshape(-1).view(np.uint8).data


def rebuild(description: str, shape: list[int], data: bytes | memoryview) -> NDArray[Any]:
    """Returns a writable, aligned array. One that came in a frame of its own uses that frame's memory."""
    structured = description.startswith("[")
    dtype = np.lib.format.descr_to_dtype(ast.literal_eval(description)) if structured else np.dtype(description)
    describe(dtype)
    array = np.frombuffer(data, dtype).reshape(shape)
    return array if array.flags.writeable and array.flags.aligned else array.copy()


def from_tensor(tensor: Any) -> tuple[str, NDArray[Any]]:
    """Returns the name of a tensor's dtype, and its bits as a NumPy array."""
    torch = import_module("torch")
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta or tensor.is_nested:
        raise CodecError(f"cannot send a {tensor.type()} that is sparse, nested, quantized or without data")
    plain = tensor.detach().cpu().resolve_conj().resolve_neg()
    bits = plain.view(getattr(torch, _INTEGER_OF_WIDTH[plain.element_size()]))
    return str(tensor.dtype).removeprefix("torch."), bits.numpy()


def to_tensor(dtype: str, bits: NDArray[Any], requires_grad: bool) -> Any:
    """Rebuilds on the CPU the tensor that `from_tensor` was given."""
    try:
        torch = import_module("torch")
    except ImportError:
        raise CodecError("a torch tensor arrived, but torch is not installed") from None
    return torch.from_numpy(bits).view(getattr(torch, dtype)).requires_grad_(requires_grad)
