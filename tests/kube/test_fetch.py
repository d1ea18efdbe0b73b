"""`rollcast fetch` takes only the run folder's files from what a pod sends."""

import io
import tarfile

import pytest

from rollcast.kube.folder_copy import unpack
from rollcast.kube.kubectl import ClusterError


@pytest.mark.parametrize(
    ("name", "kind"), [("../out", tarfile.REGTYPE), ("ABSOLUTE", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)]
)
def test_nothing_lands_outside_the_folder(tmp_path, name, kind):
    entry = tarfile.TarInfo(name.replace("ABSOLUTE", str(tmp_path / "out")))
    entry.type, entry.linkname = kind, ".."
    folder = tmp_path / "run"
    folder.mkdir()
    with pytest.raises(ClusterError, match="not a file of the run folder"):
        unpack(io.BytesIO(entry.tobuf() + bytes(1024)), folder)
    assert list(tmp_path.rglob("*")) == [folder]
