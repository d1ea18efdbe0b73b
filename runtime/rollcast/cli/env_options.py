"""What `check` and `evaluate` share: their options, and the handling of errors in a user's environment."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer

from rollcast.cli.common import EXIT_FAILED, fail
from rollcast.errors import UnfixableError

Episodes = Annotated[int, typer.Option(metavar="N", min=1, help="The number of episodes to run.")]
MaxSteps = Annotated[int, typer.Option(metavar="N", min=1, help="Truncate an episode after this many steps.")]


@contextmanager
def running_user_code() -> Iterator[None]:
    """Runs a user's environment: what it prints goes to standard error, and what it raises ends the command."""
    from rollcast.envs.factory import import_from_working_directory

    import_from_working_directory()
    try:
        with redirect_stdout(sys.stderr):
            yield
    except UnfixableError as error:
        fail(str(error))
    except Exception as error:
        if isinstance(error, TypeError) and "render_mode" in str(error):
            fail(f"for --video, the environment should take render_mode and have render(): {error}")
        fail(f"the environment failed:\n{traceback.format_exc().strip()}", EXIT_FAILED)
