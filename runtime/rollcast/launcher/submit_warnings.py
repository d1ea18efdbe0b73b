"""Finds what would make a job fail on a cluster although it runs on this machine."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rollcast.launcher.definitions import CALLABLE_FIELDS, FREE_FIELDS
from rollcast.spec.job import TrainingJob

_CODE_FIELDS = (*CALLABLE_FIELDS, "id")


def missing_code(job: TrainingJob, folders: Sequence[Path], sent: Collection[str] | None) -> Iterator[str]:
    """Names the local files that the job uses and its pods will lack. `sent` has those that they get, if known."""
    roles = (job.spec.learner, job.spec.actor, job.spec.evaluator)
    if job.spec.image or any(role.image or "'image'" in str(role.template) for role in roles):
        return
    if sent is None and job.spec.code and (job.spec.code.config_map or job.spec.code.bundle):
        return
    modules = sorted(set(_modules_in(job.spec.training.document() if job.spec.training else {})))
    needed = [name for module in modules for name in (f"{module}.py", module)]
    needed += [word for role in roles for word in role.command or () if re.fullmatch(r"[\w-][\w./-]{0,200}\.py", word)]
    for name in dict.fromkeys(needed):
        is_sent = any(one == name or one.startswith(f"{name}/") for one in sent or ())
        if not is_sent and any((folder / name).is_file() or any((folder / name).glob("*.py")) for folder in folders):
            advice = "add --code DIR, or set spec.image" if sent is None else "it is not among the files that are sent"
            yield f"the job uses {name} from this machine, and its pods will not have it: {advice}"


def mistyped_env(job: TrainingJob) -> Iterator[str]:
    """Names an id that Gymnasium does not know here, if it is close to one that it does."""
    training = job.spec.training
    ids = {env.id for env in (training.env, training.evaluation_env) if env.id} if training else set()
    # An id with a module or a namespace is registered by a package that only the image may have.
    if not (plain := sorted(one for one in ids if not re.search("[:/]", one))) or find_spec("gymnasium") is None:
        return
    import gymnasium

    known = {name.lower(): name for name in gymnasium.registry}
    for env_id in plain:
        if not any(env_id in (name, name.rpartition("-v")[0]) for name in known.values()):
            for close in get_close_matches(env_id.lower(), known, n=1, cutoff=0.8):
                yield f"Gymnasium has no environment {env_id} on this machine. Did you mean {known[close]}?"


def _modules_in(value: Any, field: str = "") -> Iterator[str]:
    """The top-level module of each class or function that a part of a job names."""
    if isinstance(value, dict):
        yield from (module for key in value if key not in FREE_FIELDS for module in _modules_in(value[key], key))
    elif isinstance(value, list):
        yield from (module for item in value for module in _modules_in(item, field))
    elif isinstance(value, str) and (field == "imports" or (field in _CODE_FIELDS and ":" in value)):
        yield from re.findall(r"^\w{1,200}", value)
