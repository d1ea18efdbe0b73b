"""What a process runs on: its CPU, and the libraries and the user's own modules that it has imported."""

import platform
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

_LIBRARY_FOLDERS = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
_STANDARD_FOLDERS = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))


@dataclass(frozen=True)
class Software:
    cpu: str = ""
    libraries: dict[str, str] = field(default_factory=dict)
    """The version of each installed package that states one."""
    code: dict[str, str] = field(default_factory=dict)
    """A hash of each module that is neither installed as a package, nor Python's, nor Rollcast's."""


def loaded_software() -> Software:
    """Describes this process. Call it once the user's code has been imported."""
    software = Software(_cpu_name())
    for name, module in sorted(sys.modules.copy().items()):
        attributes = getattr(module, "__dict__", {})  # Asking the module itself could run a lazy import.
        if not isinstance(file := attributes.get("__file__"), str) or name == "__main__":
            continue
        if file.startswith(_LIBRARY_FOLDERS) or "-packages/" in file:
            if "." not in name and isinstance(version := attributes.get("__version__"), str):
                software.libraries[name] = str(version)
        elif not file.startswith(_STANDARD_FOLDERS):
            with suppress(OSError):
                software.code[name] = sha256(Path(file).read_bytes()).hexdigest()[:16]
    return software


def _cpu_name() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return f"{line.partition(':')[2].strip()} ({platform.machine()})"
    return platform.machine()
