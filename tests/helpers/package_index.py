"""Tiny wheels, laid out as a package index that any static web server can serve."""

import io
import zipfile


def index_files(*packages):
    """Takes (name, version, requirements). Returns the index's files by path. Each module has its VERSION."""
    files = {}
    for name, version, requirements in packages:
        info, wheel = f"{name}-{version}.dist-info", io.BytesIO()
        headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{name}.py", f"VERSION = {version!r}\n")
            archive.writestr(f"{info}/METADATA", "\n".join([*headers, *(f"Requires-Dist: {r}" for r in requirements)]))
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            archive.writestr(f"{info}/RECORD", "")
        files[f"{name}/{name}-{version}-py3-none-any.whl"] = wheel.getvalue()
    return files
