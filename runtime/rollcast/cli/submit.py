"""`rollcast submit`: creates a job on a cluster."""

from rollcast.cli.cluster_options import Context, Namespace, kubectl_for
from rollcast.cli.common import EXIT_FAILED, JobFile, Overrides, fail, read_job
from rollcast.kube.kubectl import ClusterError
from rollcast.spec.code_files import config_map_of


def submit(
    job_file: JobFile, overrides: Overrides = None, namespace: Namespace = None, context: Context = None
) -> None:
    """Validate a job and create it on the cluster. In a sweep, name each job with --set metadata.name=NAME."""
    job = read_job(job_file, overrides)
    with kubectl_for(namespace, context) as kubectl:
        if config_map := config_map_of(job, job_file):
            kubectl.run("apply", "--filename=-", manifest=config_map)
        try:
            meta = kubectl.create(job.document())["metadata"]
        except ClusterError as error:
            if "(AlreadyExists)" in str(error):
                fail(f"a job named {job.metadata.name} exists; delete it, or add --set metadata.name=...", EXIT_FAILED)
            raise
    print(f"submitted {meta['name']} in the namespace {meta['namespace']}")
