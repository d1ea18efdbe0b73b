"""The labels, annotations and names by which the operator and the command line find a job's objects."""

MANAGED_BY = "app.kubernetes.io/managed-by"
JOB = "rollcast.dev/job"
JOB_UID = "rollcast.dev/job-uid"
ROLE = "rollcast.dev/role"
COMPONENT = "rollcast.dev/component"
INCARNATION = "rollcast.dev/incarnation"

READER_POD = "rollcast.dev/reader-pod"
"""An annotation on a job's own claim: `status.readerPod`, for when the job has been deleted."""

CONTAINER = "rollcast"
RUN_DIR = "/rollcast/run"
"""Where the learner, and the pod that reads for `rollcast fetch`, mount the run folder."""
