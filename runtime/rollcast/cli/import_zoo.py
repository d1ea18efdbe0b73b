"""`rollcast import-zoo`: turns an entry of the RL Baselines3 Zoo's hyperparameter files into a job."""

import re
import sys
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from rollcast.cli.common import atomic_file, fail
from rollcast.spec import yaml_dialect
from rollcast.spec.job import MAX_NAME_LENGTH
from rollcast.spec.loader import JOB_KIND, job_from, read_objects
from rollcast.spec.problems import JobError
from rollcast.zoo.conversion import ALGORITHMS, convert


def import_zoo(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file such as rl_zoo3/hyperparams/ppo.yml.")],
    env: Annotated[str, typer.Argument(metavar="ENV", help="The environment's id, such as CartPole-v1.")],
    algorithm: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"One of {', '.join(ALGORITHMS)}.", show_default="FILE's name")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="JOB.yaml", help="The new file to write.", show_default="standard output")
    ] = None,
) -> None:
    """Turn the RL Baselines3 Zoo's hyperparameters into a job, and list the settings that have no equivalent."""
    algorithm = (algorithm or file.stem).lower()
    if algorithm not in ALGORITHMS:
        fail(f"--algorithm should be one of {', '.join(ALGORITHMS)}")
    if out and out.exists():
        fail(f"{out} already exists")
    try:
        documents = read_objects(file)
        result = convert(documents[0].value if len(documents) == 1 else None, env, algorithm)
    except ValueError as error:
        fail(f"{file}: {error}")
    name = "-".join(re.findall("[a-z0-9]+", f"{algorithm} {env.lower()}"))[:MAX_NAME_LENGTH].rstrip("-")
    spec = {"training": result.training, "actor": {"replicas": min(result.training["shards"], 2)}}
    document = {"apiVersion": "rollcast.dev/v1alpha1", "kind": JOB_KIND, "metadata": {"name": name}, "spec": spec}
    try:
        job_from(document)
    except JobError as error:
        fail(f"the entry does not make a valid job:\n{indent(str(error), '  ')}")
    lines = [f"No equivalent for {line}" for line in result.missing] or ["Every setting has an equivalent."]
    if file.stem.lower() in ALGORITHMS and file.stem.lower() != algorithm:
        lines.append(f"The file is named for {file.stem}, and was read as settings of {algorithm}.")
    # The file's own text must not end a comment.
    lines = [line.encode("unicode_escape").decode() for line in [*lines, *result.notes]]
    text = "".join(f"# {line}\n" for line in lines) + yaml_dialect.write(document)
    if out:
        with atomic_file(out) as temporary:
            temporary.write_text(text)
    print(f"Wrote {out}\n" if out else text, end="")
    if out or not sys.stdout.isatty():
        print(*lines, sep="\n", file=sys.stderr)
