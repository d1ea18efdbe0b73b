"""What a release is built from: one version number, and dependencies with lower bounds."""

import re
import tomllib

import pytest
import yaml

from rollcast.version import __version__
from scripts.lowest_versions import lowest_versions
from tests.helpers.system import ROOT

EXAMPLE_DOCKERFILES = sorted(ROOT.glob("examples/*/Dockerfile"))


def test_the_package_and_the_chart_have_the_same_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    chart = yaml.safe_load((ROOT / "charts/rollcast/Chart.yaml").read_text())
    assert (project["version"], chart["version"], chart["appVersion"]) == (__version__,) * 3


@pytest.mark.parametrize("dockerfile", EXAMPLE_DOCKERFILES, ids=lambda path: path.parent.name)
def test_an_example_builds_on_the_image_of_this_version(dockerfile):
    assert re.findall(r"rollcast-runtime:(\S+)", dockerfile.read_text()) == [__version__]


def test_a_new_project_builds_on_the_image_of_this_version(rollcast, tmp_path):
    assert rollcast("init", "project").returncode == 0
    assert re.findall(r"rollcast-runtime:(\S+)", (tmp_path / "project/Dockerfile").read_text()) == [__version__]


def test_the_lowest_versions_are_the_lower_bounds_of_what_users_install():
    pyproject = """
        [project]
        dependencies = ["pydantic>=2.11,<3", "rich <15, >= 13"]
        [project.optional-dependencies]
        video = ["imageio-ffmpeg[extra]>=0.5", "unbounded; python_version>='3.12'"]
        dev = ["pytest>=8"]
    """
    assert lowest_versions(pyproject) == {"pydantic": "2.11", "rich": "13", "imageio-ffmpeg": "0.5"}
