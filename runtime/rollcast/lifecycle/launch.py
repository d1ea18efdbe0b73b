"""The command and the environment variables with which a supervisor starts a component."""

import json

from rollcast.lifecycle import variables
from rollcast.lifecycle.components import Component, Role, role_spec
from rollcast.spec.job import TrainingJob

# These libraries size their pools when they are imported, from the machine's cores unless told.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def group_name(job: TrainingJob, run_id: str) -> str:
    """A messaging group for one run, so that jobs of the same name can share a Redis. `run_id` is random."""
    return f"{job.metadata.name}-{run_id[:8]}"


def command(job: TrainingJob, role: Role, *, python: str = "python") -> list[str]:
    """The role's own command if it has one, and otherwise that of the built-in learner or actor."""
    # -P: a user's `random.py` in the working directory must not stand in for a module that we import.
    return role_spec(job, role).command or [python, "-P", "-m", "rollcast.training"]


def environment(job: TrainingJob, component: Component, incarnation: int, group: str) -> dict[str, str]:
    """The variables that are the same wherever the job runs. `variables` lists those that a supervisor adds."""
    expected = {Role.ACTOR: job.spec.actor.replicas} if component.role is Role.LEARNER else {Role.LEARNER: 1}
    threads = dict.fromkeys(THREAD_VARIABLES, str(job.spec.training.threads)) if job.spec.training else {}
    arithmetic = job.spec.training.arithmetic if job.spec.training else "auto"
    return {
        "PYTHONUNBUFFERED": "1",
        # Otherwise an environment that loops over a set of names would behave differently in each process.
        **({"PYTHONHASHSEED": "0"} if job.spec.training else {}),
        **{variable.name: variable.value for variable in role_spec(job, component.role).env},
        **threads,
        **({} if arithmetic == "auto" else {variables.ARITHMETIC: arithmetic}),
        variables.COMPONENT_NAME: component.name,
        variables.ROLE: component.role.value,
        variables.INCARNATION: str(incarnation),
        variables.GROUP: group,
        variables.EXPECTED_PEERS: json.dumps(expected),
        variables.FAULT_TOLERANCE: json.dumps(job.spec.fault_tolerance.document()),
    }
