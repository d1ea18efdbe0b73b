"""The exit codes that mean something to a supervisor, and the signals with which it stops a component."""

import signal

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

NON_RESTART_EXIT_CODE = 64
"""This component failed, and a restart would not help."""

KILL_ALL_EXIT_CODE = 65
"""The whole job has failed."""

TERMINATED_EXIT_CODE = 143
"""The learner was told to stop, and has saved a checkpoint."""
