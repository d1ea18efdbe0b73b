"""The errors with which a learner gives up on its job."""

from rollcast.errors import UnfixableError
from rollcast.lifecycle.exit_codes import KILL_ALL_EXIT_CODE
from rollcast.messaging.errors import FatalError


class JobFailedError(FatalError):
    """The learner has waited or retried for as long as the job allows."""

    exit_code = KILL_ALL_EXIT_CODE


class TaskRefusedError(UnfixableError):
    """A task has met a mistake that another attempt would meet too."""
