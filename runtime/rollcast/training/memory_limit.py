"""How much memory this process can use: the least of the machine's, its container's and its own limit."""

import resource
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> int:
    """Returns the bytes that all processes of this machine or container can use together."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    for file in _CGROUP_FILES:
        with suppress(OSError, ValueError):  # Without a limit, the file says "max".
            limits.append(int(Path(file).read_text()))
    return min(limits)


def process_memory() -> int:
    """Returns the bytes that this process can use, which `ulimit -v` may make fewer than the machine's."""
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    return machine_memory() if address_space == resource.RLIM_INFINITY else min(machine_memory(), address_space)
