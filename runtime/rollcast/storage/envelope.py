"""The format of every stored file: safetensors, with a kind, a format version and a checksum. It holds no pickle.

This envelope never changes, whatever is inside it, so any release can tell a newer file from a damaged one.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rollcast.errors import UnfixableError, is_machine_failure

# The whole header goes under one metadata key, because safetensors writes several keys in no fixed order, and equal
# policies should give equal files.
_KEY = "rollcast"
_RELEASE = re.compile(r"[\w.+!-]{1,64}", re.ASCII)

Arrays = dict[str, NDArray[Any]]


class DamagedError(ValueError):
    """A stored file is truncated or corrupted, or is not the kind of file that was expected."""


def encode_file(kind: str, version: int, content: Any, arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Returns the bytes of a file that holds `arrays` and `content`, which may be any JSON value."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"kind": kind, "formatVersion": version, "content": content}
    return save(contiguous, {_KEY: _json(header | {"sha256": _checksum(header, contiguous)})})


def read_file(path: Path, kind: str, newest_version: int) -> tuple[Any, Arrays]:
    """Returns the content and the arrays of a file of the given kind, after verifying its checksum.

    Raises DamagedError, or UnfixableError if the file's format is newer than `newest_version`.
    """
    path.open("rb").close()  # safetensors would report an unreadable file as missing.
    with malformed(path, kind), safe_open(path, "numpy") as file:
        header = _header(file)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        intact = header.pop("sha256") == _checksum(header, arrays)
        found_kind, too_new, content = header["kind"], header["formatVersion"] > newest_version, header["content"]
    if not intact:
        raise DamagedError(f"{path} is damaged: its checksum does not match")
    if found_kind != kind:
        raise DamagedError(f"{path} is a {found_kind}, not a {kind}")
    if too_new:
        raise UnfixableError(
            f"{with_release(path, release_of(content))} has format version {header['formatVersion']}, "
            f"and this release reads up to {newest_version}; upgrade Rollcast"
        )
    return content, arrays


def peek_content(path: Path) -> Any:
    """Returns a file's content without reading its arrays or verifying its checksum. None if it cannot be parsed."""
    with suppress(DamagedError), malformed(path, "file"), safe_open(path, "numpy") as file:
        return _header(file)["content"]
    return None


def peek_kind(path: Path) -> Any:
    """Returns the kind of a file, without verifying it. None if it cannot be parsed."""
    path.open("rb").close()
    with suppress(DamagedError), malformed(path, "file"), safe_open(path, "numpy") as file:
        return _header(file)["kind"]
    return None


def release_of(content: Any) -> str | None:
    """Returns the release of Rollcast that a file's content names as its writer, or None if it names none.

    This must work on formats that are yet to come, so it assumes nothing else about the content.
    """
    release = content.get("release") if isinstance(content, dict) else None
    return release if isinstance(release, str) and _RELEASE.fullmatch(release) else None


def with_release(file: object, release: str | None) -> str:
    """Names a file for a message, along with the release that wrote it if that is known."""
    return f"{file} (written by Rollcast {release})" if release else str(file)


@contextmanager
def malformed(where: object, kind: str) -> Iterator[None]:
    """Turns the errors of code that interprets a file's content into a DamagedError.

    A checksum shows that a file is intact, but not that its content makes sense.
    """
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
        if is_machine_failure(error):
            raise
        raise DamagedError(f"{where} is damaged, or is not a Rollcast {kind} ({str(error)[:500]})") from None


def _header(file: Any) -> dict[str, Any]:
    return dict(json.loads((file.metadata() or {})[_KEY]))


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _checksum(header: Any, arrays: Arrays) -> str:
    digest = sha256(_json(header).encode())
    for name, array in sorted(arrays.items()):
        digest.update(_json([name, array.dtype.str, array.shape]).encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
