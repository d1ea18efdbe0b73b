"""Ports for servers that bind them only later, or bind them again after an outage."""

import os
import socket
from contextlib import suppress
from itertools import cycle, islice

# The kernel hands out ports from 32768 up, and each pytest worker has its own range, so nothing takes one meanwhile.
_COUNT = 500
_FIRST = 20_000 + _COUNT * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw-1").removeprefix("gw")) % 24)
_PORTS = cycle(range(_FIRST, _FIRST + _COUNT))


def free_port() -> int:
    for port in islice(_PORTS, _COUNT):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError(f"the {_COUNT} ports from {_FIRST} are all in use")
