"""The local supervisor, which runs a job as processes on this machine."""
