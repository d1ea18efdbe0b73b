"""What a supervisor does about a component that has ended."""

import signal
from dataclasses import dataclass
from enum import Enum, auto

from rollcast.lifecycle.components import Role
from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE, NON_RESTART_EXIT_CODE
from rollcast.lifecycle.status import ExitCause
from rollcast.spec.fault_tolerance import FaultTolerance

HEALTHY_SECONDS = 600
MAX_BACKOFF_SECONDS = 60


@dataclass(frozen=True)
class Exit:
    """How one incarnation ended."""

    code: int | None = None
    """As a shell reports it: 128 + N for signal N. None if there was none to see."""
    disruption: str | None = None
    """Why it was not the program's doing, such as "evicted". The code then means nothing."""
    out_of_memory: bool = False
    ran_seconds: float = 0.0
    error: str = ""
    """Its last words: the cause that it gave, or the end of its log."""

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
        """Whether the work in hand may be to blame, as opposed to somebody ending the process."""
        killed = self.code in (128 + signal.SIGKILL, 128 + signal.SIGTERM) and not self.out_of_memory
        return not self.disruption and not killed

    def describe(self) -> str:
        """Completes "cartpole-actor-0 ..."."""
        if self.disruption:
            return f"was disrupted ({self.disruption})"
        if self.out_of_memory:
            return "ran out of memory"
        names = {128 + number: number.name for number in signal.Signals}
        return f"exited with code {self.code}" + (f" ({names[self.code]})" if self.code in names else "")


class Verdict(Enum):
    SUCCEED_JOB = auto()
    FAIL_JOB = auto()
    FINISH = auto()
    GIVE_UP = auto()
    RESTART = auto()
    """Start it again after a backoff, and count that."""
    REPLACE = auto()
    """Start it again at once, without counting."""


def failures_before(exit: Exit, failures: int) -> int:
    """The failures in a row that still count, now that this incarnation has ended."""
    return 0 if exit.ran_seconds >= HEALTHY_SECONDS else failures


def after_exit(role: Role, exit: Exit, failures: int, policy: FaultTolerance) -> Verdict:
    """`failures` is how often the component has been restarted in a row."""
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
    """The wait before a restart that follows `failures` others: 0, 1, 2, 4 ... 60."""
    return 0 if failures == 0 else min(1 << min(failures - 1, 6), MAX_BACKOFF_SECONDS)


def last_lines(text: str, *, lines: int = 20, characters: int = 2000) -> str:
    """The end of a log or a traceback, small enough for a status."""
    return "\n".join(text[-characters:].strip().splitlines()[-lines:])
