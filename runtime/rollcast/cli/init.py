"""`rollcast init`: writes a new project from the templates in `project/`."""

import re
from importlib.resources import files
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from rollcast.cli.common import fail
from rollcast.cli.schema import schema_text
from rollcast.spec.job import MAX_NAME_LENGTH
from rollcast.version import __version__

_TEMPLATES = {
    "environment.py": "environment.py",
    "job.yaml": "job.yaml",
    "sweep.yaml": "sweep.yaml",
    "Dockerfile": "Dockerfile",
    "requirements.txt": "requirements.txt",
    "README.md": "README.md",
    ".dockerignore": "ignore",
    ".gitignore": "ignore",
}


def init(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder to write to. No existing file is overwritten.")
    ] = Path(),
) -> None:
    """Create a working project with an environment, a job file and a Dockerfile."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"^[^a-z]*", "", directory.resolve().name.lower()))
    name = "-".join(words)[:MAX_NAME_LENGTH].rstrip("-") or "project"
    texts = {target: (files("rollcast.cli") / "project" / source).read_text() for target, source in _TEMPLATES.items()}
    texts["job.schema.json"] = schema_text()
    try:
        if taken := [target for target in texts if (directory / target).exists() and not target.endswith("ignore")]:
            fail(f"{directory} already has {', '.join(taken)}; nothing was written")
        directory.mkdir(parents=True, exist_ok=True)
        for target, text in texts.items():
            if not (directory / target).exists():
                (directory / target).write_text(text.replace("@NAME@", name).replace("@VERSION@", __version__))
    except OSError as error:
        fail(f"cannot write in {directory}: {'it is not a folder' if directory.is_file() else error.strerror}")
    print(f"Wrote the project {name} in {directory}. To train it:\n")
    print(f"  cd {quote(str(directory))}\n" * (directory != Path()) + "  rollcast run job.yaml --out runs/first")
