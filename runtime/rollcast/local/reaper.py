"""A process that kills whatever a runner has started once that runner is gone, even if it got SIGKILL.

It runs as a script. Its input names process groups as they start (+N MARKER) and end (-N), and closes when the runner
ends. A simulator may leave its component's process group, so the reaper also finds it in two other ways: it notes each
component's descendants while they run, and it looks for the component's marker among environment variables.
"""

import json
import os
import select
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MARKER = "ROLLCAST_PROCESS"
"""The environment variable that holds the marker. Whatever a component starts inherits it."""
_SCAN_SECONDS = 1.0


def main(scratch: str, status_file: str) -> None:
    """Tracks processes until the input closes. Then it kills those that remain, and tidies up after the runner."""
    markers: dict[int, str] = {}
    descendants: dict[int, set[psutil.Process]] = {}
    for line in _lines():
        if line is None:
            for group, known in descendants.items():
                descendants[group] = {process for process in known if process.is_running()} | _descendants_of(group)
        elif line.startswith("+"):
            number, marker = line.split()
            markers[int(number)], descendants[int(number)] = marker, set()
        elif (group := -int(line)) in markers:
            _kill(descendants.pop(group), {markers.pop(group)})
    for group in markers:
        descendants[group] |= _descendants_of(group)
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    _kill(set[psutil.Process]().union(*descendants.values()), set(markers.values()))
    shutil.rmtree(scratch, ignore_errors=True)
    with suppress(OSError, ValueError, TypeError, KeyError):
        _end_status(Path(status_file))


def _lines() -> Iterator[str | None]:
    """Yields each line of the input, and None after each second without one."""
    rest = b""
    while True:
        if not select.select([0], [], [], _SCAN_SECONDS)[0]:
            yield None
        elif data := os.read(0, 4096):
            *lines, rest = (rest + data).split(b"\n")
            yield from map(bytes.decode, lines)
        else:
            return


def _descendants_of(pid: int) -> set[psutil.Process]:
    with suppress(OSError):  # Linux lists a thread's children, which spares a scan of every process in the usual case.
        if not any((task / "children").read_bytes() for task in Path(f"/proc/{pid}/task").iterdir()):
            return set()
    with suppress(psutil.Error):
        return set(psutil.Process(pid).children(recursive=True))
    return set()


def _kill(known: set[psutil.Process], markers: set[str]) -> None:
    """psutil checks that a process is still the one that was noted, so a number that was reused is safe."""
    for process in psutil.process_iter() if markers else ():
        with suppress(psutil.Error):
            if process.environ().get(MARKER) in markers:
                known.add(process)
    for process in known:
        with suppress(psutil.Error):
            for doomed in (process, *process.children(recursive=True)):
                doomed.kill()


def _end_status(path: Path) -> None:
    """A runner that was killed, or found the disk full, has left a status that still says Running."""
    status = json.loads(path.read_bytes())
    if status["phase"] not in ("Pending", "Running"):
        return
    message = "the runner ended before it could record the outcome; run it again with the same --out"
    status |= {"phase": "Suspended", "reason": "RunnerLost", "message": message, "conditions": []}
    status["progress"]["stepsPerSecond"] = 0
    for component in status["components"].values():
        if component["state"] not in ("Finished", "Failed"):
            component["state"] = "Stopped"
            component.pop("pid", None)
    with path.open("r+") as file:  # In place and without indentation, so that it needs no new room on the disk.
        file.write(json.dumps(status).ljust(path.stat().st_size))


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    main(*sys.argv[1:])
