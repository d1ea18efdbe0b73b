"""Starts a job on this machine and shows its progress. `rollcast run` and `rollcast.run` both use it.

It sits above `rollcast.local` because `--debug` imports the learner, which a supervisor must never do.
"""
