"""The envelope of every stored file: safetensors, with a kind, a format version and a checksum. It holds no pickle.

The envelope itself never changes, so that any release can tell a newer file from a damaged one.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rollcast.errors import UnfixableError

# One key, because safetensors writes several in no fixed order, and equal policies should be equal files.
_KEY = "rollcast"

Arrays = dict[str, NDArray[Any]]


class DamagedError(ValueError):
    """A file is not whole, or is not what its name says."""


def encode_file(kind: str, version: int, content: Any, arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """`content` is anything that JSON holds."""
    plain = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"kind": kind, "formatVersion": version, "content": content}
    return save(plain, {_KEY: _json(header | {"sha256": _checksum(header, plain)})})


def read_file(path: Path, kind: str, newest_version: int) -> tuple[Any, Arrays]:
    """Raises DamagedError, or UnfixableError for a file from a later release."""
    path.open("rb").close()  # safetensors would call an unreadable file missing.
    with malformed(path, kind), safe_open(path, "numpy") as file:
        header = _header(file)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        whole = header.pop("sha256") == _checksum(header, arrays)
        found, newer, content = header["kind"], header["formatVersion"] > newest_version, header["content"]
    if not whole:
        raise DamagedError(f"{path} is damaged: its checksum does not match")
    if found != kind:
        raise DamagedError(f"{path} is a {found}, not a {kind}")
    if newer:
        raise UnfixableError(
            f"{path} has format version {header['formatVersion']}, and this release reads up to {newest_version}; "
            "upgrade Rollcast"
        )
    return content, arrays


def peek(path: Path) -> Any:
    """The content, without reading the arrays, and so unchecked. None if there is none to be had."""
    with suppress(DamagedError), malformed(path, "file"), safe_open(path, "numpy") as file:
        return _header(file)["content"]
    return None


@contextmanager
def malformed(where: object, kind: str) -> Iterator[None]:
    """For code that takes a file's content apart. A checksum shows that a file is whole, not that it makes sense."""
    try:
        yield
    except DamagedError:
        raise
    except (
        SafetensorError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        raise DamagedError(f"{where} is damaged, or is not a Rollcast {kind} ({str(error)[:500]})") from None


def _header(file: Any) -> dict[str, Any]:
    return dict(json.loads((file.metadata() or {})[_KEY]))


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _checksum(header: Any, arrays: Arrays) -> str:
    digest = sha256(_json(header).encode())
    for name, array in sorted(arrays.items()):
        digest.update(_json([name, array.dtype.str, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
