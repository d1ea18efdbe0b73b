"""A pod's init container, which unpacks the job's code and installs its requirements.

python -m rollcast.pod.setup CODE_JSON PARTS_DIR CODE_DIR PACKAGES_DIR
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rollcast.errors import UnfixableError
from rollcast.extras import MissingExtraError
from rollcast.lifecycle.exit_codes import NON_RESTART_EXIT_CODE
from rollcast.lifecycle.exits import last_lines
from rollcast.storage.archives import bundle_object, extract_bundle
from rollcast.storage.bucket import Bucket

_PIP = (sys.executable, "-I", "-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check")


def unpack_code(bundle: dict[str, Any], parts: Path, folder: Path) -> None:
    """Unpacks `spec.code.bundle`, from its bucket or from the mounted ConfigMaps in `parts`."""
    if "url" in bundle:
        data = Bucket(bundle["url"]).read(bundle_object(bundle["sha256"]))
    else:
        data = b"".join((parts / str(number)).read_bytes() for number in range(bundle["parts"]))
    extract_bundle(data, bundle["sha256"], folder)


def install(requirements: list[str], index_url: str | None, folder: Path) -> None:
    """Installs into `folder` those requirements that the image lacks.

    Raises UnfixableError if they need a package that is neither in the image nor pinned, because a pod that starts
    later could get another version of it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        options, report = (
            [f"--cache-dir={scratch}", *[f"--index-url={index_url}"] * bool(index_url)],
            Path(scratch, "r"),
        )
        if index_url and index_url.startswith("http://"):  # Otherwise pip would ignore the index that the user named.
            options.append(f"--trusted-host={urlsplit(index_url).netloc.rpartition('@')[2]}")
        _pip(*options, "--dry-run", f"--report={report}", "--", *requirements)
        needed = [
            (one["metadata"]["name"], one["metadata"]["version"]) for one in json.loads(report.read_text())["install"]
        ]
        pinned = {_normalized(re.split(r"[\[ =]", requirement)[0]) for requirement in requirements}
        if unpinned := [f"{name}=={version}" for name, version in needed if _normalized(name) not in pinned]:
            raise UnfixableError(
                "the requirements need packages that are neither in the image nor pinned, so pods could get different "
                f"versions. Submit the job again with these added to its requirements: {' '.join(sorted(unpinned))}"
            )
        if needed:
            _pip(*options, "--no-deps", f"--target={folder}", "--", *(f"{name}=={version}" for name, version in needed))


def _pip(*arguments: str) -> None:
    done = subprocess.run([*_PIP, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        message = f"pip could not install the requirements:\n{last_lines(done.stderr, characters=1500)}"
        # An index that is down also lists no versions, so only a list that lacks the pinned one is final.
        is_final = re.search(r"\(from versions: (?!none)|ResolutionImpossible|No module named pip", done.stderr)
        raise UnfixableError(message) if is_final else OSError(message)


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def main() -> None:
    code, (parts, folder, packages) = json.loads(sys.argv[1]), map(Path, sys.argv[2:])
    try:
        if bundle := code.get("bundle"):
            unpack_code(bundle, parts, folder)
        if requirements := code.get("requirements"):
            install(requirements, code.get("indexUrl"), packages)
    except (UnfixableError, MissingExtraError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(1 if isinstance(error, OSError) else NON_RESTART_EXIT_CODE)


if __name__ == "__main__":
    main()
