"""Hatchling's hook, which puts the compiled core into a wheel. Without a compiler, the wheel is built without it."""

import runpy
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CoreHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script, self._scratch = runpy.run_path(f"{self.root}/scripts/build_core.py"), tempfile.mkdtemp()
        in_place = version == "editable"
        output = Path(self.root, "runtime", script["LIBRARY"]) if in_place else Path(self._scratch, "core.so")
        try:
            script["build_extension"](output)
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", None) or error
            self.app.display_warning(f"Rollcast's core could not be compiled, so training will need torch: {cause}")
            return
        if not in_place:
            build_data["force_include"][str(output)] = script["LIBRARY"]
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data |= {"pure_python": False, "tag": f"cp311-abi3-{platform}"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._scratch)
