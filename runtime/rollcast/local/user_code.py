"""Where a job's components find the user's own code."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rollcast.spec.code_files import config_map_of, files_of
from rollcast.spec.job import TrainingJob
from rollcast.storage import filenames
from rollcast.storage.archives import write_files
from rollcast.storage.provenance import read_provenance


@dataclass(frozen=True)
class UserCode:
    """A working directory, or files that make one, and perhaps the definitions of a script or a notebook."""

    workdir: Path
    files: Mapping[str, bytes] | None = None
    """The files of the job's ConfigMap or bundle, by their paths. They take the place of `workdir`."""
    definitions: bytes | None = None
    """What `rollcast.imports.pickle_definitions` returned."""

    @classmethod
    def of_job_file(cls, job: TrainingJob, path: Path) -> "UserCode":
        """That is the file's own folder. A job file that a run or a sweep has written gets that run's code."""
        folder = path.absolute().parent
        if config_map := config_map_of(job, path):
            return cls(folder, files_of(config_map))
        return cls.of_run(folder, folder) if path.name == filenames.JOB and read_provenance(folder) else cls(folder)

    @classmethod
    def of_run(cls, folder: Path, default: Path) -> "UserCode":
        """Returns the code that trained a run, or the directory `default` if that is not on this machine."""
        pickled, code = folder / filenames.DEFINITIONS, folder / filenames.CODE
        definitions = pickled.read_bytes() if pickled.is_file() else None
        if code.is_dir():
            paths = (path for path in code.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
            files = {str(path.relative_to(code)): path.read_bytes() for path in paths}
            return cls(code.absolute(), files, definitions)
        recorded = [Path(str(entry.get("workingDirectory"))) for entry in read_provenance(folder)[-1:]]
        return cls(
            next((path for path in recorded if path.is_absolute() and path.is_dir()), default), None, definitions
        )

    def install(self, folder: Path) -> Path:
        """Writes what a run folder must hold of the code, and returns the components' working directory."""
        if self.definitions:
            (folder / filenames.DEFINITIONS).write_bytes(self.definitions)
        if self.files is None:
            return self.workdir
        (code := folder / filenames.CODE).mkdir(exist_ok=True)
        write_files(self.files, code)
        return code
