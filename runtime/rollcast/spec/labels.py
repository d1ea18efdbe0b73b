"""The labels, annotations and names by which the operator and the command line find a job's objects."""

MANAGED_BY = "app.kubernetes.io/managed-by"
JOB = "rollcast.dev/job"
JOB_UID = "rollcast.dev/job-uid"
ROLE = "rollcast.dev/role"
COMPONENT = "rollcast.dev/component"
INCARNATION = "rollcast.dev/incarnation"
SWEEP = "rollcast.dev/sweep"
SWEEP_UID = "rollcast.dev/sweep-uid"
TRIAL = "rollcast.dev/trial"

READER_POD = "rollcast.dev/reader-pod"
"""The annotation that holds a copy of `status.readerPod` on a job's claim, for use after the job is deleted."""

CONTAINER = "rollcast"
"""The name of the container that runs a component. Any other container in its pod is a sidecar."""
RUN_DIR = "/rollcast/run"
"""Where the learner, and the pod that reads for `rollcast fetch`, mount the run folder."""
