"""The exit codes that mean something to a supervisor, and the signals with which it stops a component."""

import signal

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
DUPLICATE_SIGNAL_SECONDS = 1.0
"""A second signal counts only after this long, because wrappers such as `timeout` send each one twice."""
STOPPING_MESSAGE = "Stopping. Ctrl-C again stops at once, without a checkpoint."
CLOSE_SECONDS = 30
"""How long each environment's `close()` may take once its actor has been told to stop."""

NON_RESTART_EXIT_CODE = 64
"""This component failed, and a restart would not help."""

KILL_ALL_EXIT_CODE = 65
"""The whole job has failed."""

TERMINATED_EXIT_CODE = 143
"""The learner was told to stop, and has saved a checkpoint."""
