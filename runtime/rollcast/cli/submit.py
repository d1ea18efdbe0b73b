"""`rollcast submit`: creates a job or a sweep on a cluster."""

from rollcast.cli.cluster_options import Context, Namespace, kubectl_for
from rollcast.cli.common import EXIT_FAILED, JobFile, Overrides, fail, read_job_or_sweep
from rollcast.kube.kubectl import ClusterError
from rollcast.spec.code_files import config_map_of
from rollcast.spec.job import TrainingJob


def submit(
    job_file: JobFile, overrides: Overrides = None, namespace: Namespace = None, context: Context = None
) -> None:
    """Validate a job or a sweep, and create it on the cluster."""
    model = read_job_or_sweep(job_file, overrides)
    job, what = (model, "job") if isinstance(model, TrainingJob) else (model.job, "sweep")
    with kubectl_for(namespace, context) as kubectl:
        if config_map := config_map_of(job, job_file):
            kubectl.run("apply", "--filename=-", manifest=config_map)
        try:
            meta = kubectl.create(model.document())["metadata"]
        except ClusterError as error:
            if "(AlreadyExists)" in str(error):
                advice = "delete it, or add --set metadata.name=..."
                fail(f"a {what} named {job.metadata.name} exists; {advice}", EXIT_FAILED)
            raise
    print(f"submitted {meta['name']} in the namespace {meta['namespace']}")
