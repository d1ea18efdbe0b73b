"""What messaging raises."""

import sys
from collections.abc import Iterable

from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE, NON_RESTART_EXIT_CODE


class FatalError(SystemExit, Exception):
    """An error that a program may catch. If it does not, the process ends with `exit_code` and one line."""

    exit_code = NON_RESTART_EXIT_CODE
    _printed = False

    @property
    def code(self) -> int:  # type: ignore[override]
        # Python reads this as an uncaught SystemExit ends the process, so no global hook is needed.
        if not self._printed:
            self._printed = True
            print(f"{type(self).__name__}: {self}", file=sys.stderr)
        return self.exit_code


class ProxyConfigError(FatalError):
    """A proxy was given an argument that cannot work."""


class RedisConnectionError(FatalError):
    """Redis could not be reached at the start."""


class SupersededError(FatalError):
    """A later process has taken this one's name."""


class MinimalPeersError(FatalError):
    """Too few peers were alive for too long."""

    exit_code = KILL_ALL_EXIT_CODE


class PeerLostError(ConnectionError):
    """A peer that a call needs is gone, and rejoin is off."""

    def __init__(self, peers: Iterable[str]) -> None:
        self.peers = list(peers)
        super().__init__(f"not connected to {', '.join(self.peers)}, and enable_rejoin is off")


class CodecError(TypeError):
    """A value cannot be sent, or what arrived cannot be rebuilt."""


class ClosedError(RuntimeError):
    """The proxy has been closed."""
