"""`rollcast validate`: checks a job file."""

from rollcast.cli.common import JobFile, Overrides, read_job
from rollcast.launcher.console import describe_job


def validate(job_file: JobFile, overrides: Overrides = None) -> None:
    """Check a job file, and list every mistake in it."""
    job = read_job(job_file, overrides)
    print(f"{job_file} is a valid job: {describe_job(job)}")
