"""`rollcast validate`: checks the file of a job or a sweep."""

from rollcast.cli.common import JobFile, Overrides, read_job_or_sweep
from rollcast.launcher.console import describe_job
from rollcast.spec.job import TrainingJob


def validate(job_file: JobFile, overrides: Overrides = None) -> None:
    """Check the file of a job or a sweep, and list every mistake in it."""
    model = read_job_or_sweep(job_file, overrides)
    if isinstance(model, TrainingJob):
        print(f"{job_file} is a valid job: {describe_job(model)}")
    else:
        from rollcast.launcher.sweep_table import describe_sweep

        print(f"{job_file} is a valid sweep: {describe_sweep(model)}")
