"""A process that kills whatever a runner has started once that runner is gone, even if it got SIGKILL.

It runs as a script. Its input names process groups as they start (+N) and end (-N), and closes when the runner dies.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress


def main(scratch: str) -> None:
    """Tracks process groups until the input closes, then kills those that remain and removes the scratch folder."""
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line.startswith("+") else groups.discard)(abs(int(line)))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    main(sys.argv[1])
