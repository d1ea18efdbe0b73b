"""The names of the files and folders in a run folder."""

from pathlib import Path

JOB = "job.yaml"
STATUS = "status.json"
METRICS = "metrics.jsonl"
EVALUATIONS = "evaluations.jsonl"
PROVENANCE = "provenance.json"
LOGS = "logs"
CHECKPOINTS = "checkpoints"
REPLAY = "replay"
POLICY = "policy.safetensors"
EARLIER_POLICY = "policy.earlier.safetensors"
BEST = "best.safetensors"
TENSORBOARD = "tensorboard"
CURVE = "curve.png"
CODE = "code"
DEFINITIONS = "definitions.pickle"
"""The classes and functions of the script or notebook that started the run, if the job uses any."""
TRACKING_ID = "tracking-id.txt"
WANDB = "wandb"
ROW_FILES = (METRICS, EVALUATIONS)
INCREMENTS = "increments"
"""Only in a bucket: the rows that have been added to each of ROW_FILES since it was last uploaded whole."""
BUNDLES = "bundles"
"""Only in a bucket: code that was too large for ConfigMaps."""
STAGING = ".staging"
FETCHED = "fetched.json"
"""Only in a copy from a cluster: where it is from, and which version of each file it has."""
LOCK, SWEEP_LOCK = ".lock", ".sweep-lock"
"""Only in a folder that a local run or sweep has used."""

# A sweep's folder has these, and its winner's JOB, POLICY and PROVENANCE.
SWEEP = "sweep.yaml"
SUMMARY = "summary.json"
TRIALS = "trials"


def is_sweep_folder(folder: Path) -> bool:
    """Whether a folder on this machine is one that a sweep has written."""
    return (folder / SUMMARY).is_file() and (folder / TRIALS).is_dir()
