"""A pod's init container, with the real pip and an index on loopback."""

import json
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rollcast.kube.bundle import PART_BYTES, pack
from tests.helpers.package_index import index_files


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for path, data in index_files(("wind", "1.0", ["gust", "numpy"]), ("gust", "1.0", []), ("gust", "2.0", [])).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(data)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def set_up(folder, **code):
    command = [sys.executable, "-I", "-m", "rollcast.pod.setup", json.dumps(code), "parts", "code", "packages"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PIP_")} | {"PIP_CONFIG_FILE": os.devnull}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stderr


def test_pinned_packages_are_installed_and_those_of_the_image_are_not(index, tmp_path):
    assert set_up(tmp_path, requirements=["Wind==1.0", "gust==1.0"], indexUrl=index) == (0, "")
    assert sorted(path.name for path in tmp_path.glob("packages/*.dist-info")) == [
        "gust-1.0.dist-info",
        "wind-1.0.dist-info",
    ]


@pytest.mark.parametrize(
    ("requirement", "code", "words"),
    [
        ("wind==1.0", 64, "Submit the job again with these added to its requirements: gust==2.0"),
        ("gust==3", 64, "1.0, 2.0"),
        ("calm==1", 1, "calm"),
    ],
)
def test_what_cannot_be_installed_the_same_everywhere_is_named(index, tmp_path, requirement, code, words):
    result = set_up(tmp_path, requirements=[requirement], indexUrl=index)
    assert result[0] == code and words in result[1]


def test_a_bundle_is_joined_from_its_parts_and_checked(tmp_path):
    (source := tmp_path / "source/package").mkdir(parents=True)
    (source / "data").write_bytes(data := os.urandom(PART_BYTES + 1))
    packed = pack(source.parent)
    (tmp_path / "parts").mkdir()
    for number in (0, 1):
        (tmp_path / f"parts/{number}").write_bytes(packed.data[number * PART_BYTES :][:PART_BYTES])
    assert set_up(tmp_path, bundle=packed.bundle(None)) == (0, "")
    assert (tmp_path / "code/package/data").read_bytes() == data
    code, error = set_up(tmp_path, bundle=packed.bundle(None) | {"sha256": "0" * 64})
    assert code == 64 and "does not have the hash" in error
