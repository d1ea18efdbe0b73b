"""Decides what a supervisor does about a component that has ended: the table of exit codes, and the backoff."""

import signal
from dataclasses import dataclass
from enum import Enum, auto

from rollcast.lifecycle.components import Role
from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE, NON_RESTART_EXIT_CODE
from rollcast.lifecycle.status import ExitCause
from rollcast.spec.fault_tolerance import FaultTolerance

HEALTHY_SECONDS = 600
"""A component that has run for this long starts its count of failures again from zero."""
MAX_BACKOFF_SECONDS = 60


@dataclass(frozen=True)
class Exit:
    """How one incarnation of a component ended."""

    code: int | None = None
    """The exit code as a shell reports it, which is 128 + N for signal N. None if it is not known."""
    disruption: str | None = None
    """What ended the program from outside, such as "evicted". If this is set, the exit code is ignored."""
    out_of_memory: bool = False
    out_of_storage: bool = False
    """Whether its pod was evicted for passing its own limit on local storage."""
    stalled: bool = False
    """Whether the supervisor ends it, because it has made no progress for `learnerTimeoutSeconds`."""
    ran_seconds: float = 0.0
    error: str = ""
    """The error from its termination message, or else the end of its log."""

    @property
    def succeeded(self) -> bool:
        return self.code == 0 and not self.disruption and not self.out_of_memory

    @property
    def cause(self) -> ExitCause | None:
        """The kind of exit, or None if the program succeeded."""
        if self.disruption:
            return ExitCause.DISRUPTION
        if self.out_of_memory:
            return ExitCause.OUT_OF_MEMORY
        return None if self.succeeded else ExitCause.FAILURE

    @property
    def own_fault(self) -> bool:
        """Whether the task that it was running may be to blame, as opposed to somebody having killed the process."""
        killed = self.code in (128 + signal.SIGKILL, 128 + signal.SIGTERM) and not self.out_of_memory
        return not self.disruption and not killed

    def describe(self) -> str:
        """A phrase to follow the component's name in a message, such as "exited with code 1"."""
        if self.disruption:
            return f"was disrupted ({self.disruption})"
        if self.stalled:
            return "reached learnerTimeoutSeconds"
        if self.out_of_memory:
            return "ran out of memory"
        if self.out_of_storage:
            return "was evicted for passing its limit on local storage"
        names = {128 + number: number.name for number in signal.Signals}
        return f"exited with code {self.code}" + (f" ({names[self.code]})" if self.code in names else "")


class Verdict(Enum):
    """What a supervisor does after a component has ended."""

    SUCCEED_JOB = auto()
    """End the whole job as a success."""
    FAIL_JOB = auto()
    """End the whole job as a failure."""
    FINISH = auto()
    """The component has finished its work. The job goes on without it."""
    GIVE_UP = auto()
    """The component has failed and is not started again. The job goes on without it."""
    RESTART = auto()
    """Start the component again after a backoff, and count a restart."""
    REPLACE = auto()
    """Start the component again at once, without counting a restart."""


def failures_before(exit: Exit, failures: int) -> int:
    """The number of earlier failures in a row that still count. A long healthy run resets it to zero."""
    return 0 if exit.ran_seconds >= HEALTHY_SECONDS else failures


def after_exit(role: Role, exit: Exit, failures: int, policy: FaultTolerance) -> Verdict:
    """Decides what follows an exit. `failures` is the number of times in a row that the component was restarted."""
    if exit.succeeded:
        return Verdict.SUCCEED_JOB if role is Role.LEARNER else Verdict.FINISH
    if exit.code == KILL_ALL_EXIT_CODE and not exit.disruption:
        return Verdict.FAIL_JOB
    if not policy.enable_rejoin:
        return Verdict.GIVE_UP if role is Role.EVALUATOR else Verdict.FAIL_JOB
    if exit.disruption:
        return Verdict.REPLACE
    if exit.code == NON_RESTART_EXIT_CODE or failures >= policy.max_rejoin_times:
        return Verdict.FAIL_JOB if role is Role.LEARNER else Verdict.GIVE_UP
    return Verdict.RESTART


def backoff_seconds(failures: int) -> int:
    """The seconds to wait before a restart that follows `failures` earlier ones: 0, 1, 2, 4 and so on, up to 60."""
    return 0 if failures == 0 else min(1 << min(failures - 1, 6), MAX_BACKOFF_SECONDS)


def last_lines(text: str, *, lines: int = 20, characters: int = 2000) -> str:
    """The end of a log or a traceback, small enough for a status."""
    return "\n".join(text[-characters:].strip().splitlines()[-lines:])
