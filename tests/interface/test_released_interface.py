"""The public interface may only grow. released.txt lists it, and `make generate` adds what is new."""

import subprocess
import sys

import pytest

from tests.helpers.releases import released_python
from tests.helpers.system import ROOT
from tests.interface.listing import LISTING, incompatibilities, parse

pytestmark = pytest.mark.xdist_group("interface")
PRINT_INTERFACE = ("-m", "tests.interface", "--print")


def printed_items(result):
    assert result.returncode == 0, result.stderr
    return parse(result.stdout)


@pytest.fixture(scope="module")
def listed():
    return parse(LISTING.read_text())


@pytest.fixture(scope="module")
def current():
    return printed_items(subprocess.run([sys.executable, *PRINT_INTERFACE], cwd=ROOT, capture_output=True, text=True))


def test_everything_that_is_listed_still_works(listed, current):
    problems = incompatibilities(listed, current)
    assert not problems, "\n".join(["These changes would break users:", *problems])


def test_everything_public_is_listed(listed, current):
    unlisted = sorted(map(str, set(current) - set(listed)))
    assert not unlisted, "\n".join(["Make these private, or run `make generate` to list them:", *unlisted])


@pytest.mark.integration
def test_no_line_of_the_last_release_has_been_edited_or_removed(listed):
    released = printed_items(released_python(*PRINT_INTERFACE, cwd=ROOT))
    assert len(released) > 1000
    assert sorted(map(str, set(released) - set(listed))) == []
