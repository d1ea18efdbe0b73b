from contextlib import contextmanager

from rollcast import job_warnings


@contextmanager
def collected_warnings():
    """Yields a list that gets every warning that a job would show its user."""
    found = []
    with job_warnings.reported_to(found.append):
        yield found
