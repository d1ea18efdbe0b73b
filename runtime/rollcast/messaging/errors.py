"""The errors that messaging raises."""

import sys
from collections.abc import Iterable

from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE, NON_RESTART_EXIT_CODE


class FatalError(SystemExit, Exception):
    """An error that a program may catch. If it does not, the process prints one line and exits with `exit_code`."""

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
    """A proxy was given an invalid argument. If it is not caught, the process exits with code 64."""


class RedisConnectionError(FatalError):
    """A new proxy could not reach Redis. If it is not caught, the process exits with code 64."""


class SupersededError(FatalError):
    """A later process has taken this proxy's name. If it is not caught, the process exits with code 64."""


class ProtocolMismatchError(FatalError):
    """The peers that this proxy needs run a release of Rollcast with another protocol version.

    The message names both releases. If it is not caught, the process exits with code 64 and is not restarted.
    """


class MinimalPeersError(FatalError):
    """Fewer than `minimal_peers` were alive for longer than `timeout_for_minimal_peer_number`.

    If it is not caught, the process exits with code 65, which fails the whole job.
    """

    exit_code = KILL_ALL_EXIT_CODE


class PeerLostError(ConnectionError):
    """A peer that a call needs is not connected, and `enable_rejoin` is off."""

    def __init__(self, peers: Iterable[str]) -> None:
        self.peers = list(peers)
        """The names of the peers that were lost."""
        super().__init__(f"not connected to {', '.join(self.peers)}, and enable_rejoin is off")


class CodecError(TypeError):
    """A payload cannot be encoded or is too large, or one that arrived cannot be decoded."""


class ClosedError(RuntimeError):
    """A proxy was used after it had been closed."""
