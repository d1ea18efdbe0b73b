"""The hook that lets one relative link work both on a code host and in the site."""

import re

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

from scripts.docs_hook import rewrite_links
from tests.helpers.system import ROOT


@pytest.mark.parametrize(
    ("source", "link", "rewritten"),
    [
        ("docs/a.md", "b.md#part", "b.md#part"),
        ("docs/a.md", "#part", "#part"),
        ("docs/a.md", "https://example.org/x", "https://example.org/x"),
        ("docs/a.md", "../examples/memory/", "repository/examples/memory.md"),
        ("docs/a.md", "../examples/sac.yaml#L3", "repository/examples/sac.yaml.md"),
        ("docs/a.md", "../.ci/run", "repository/dot-ci/run.md"),
        ("docs/a.md", "../CHANGELOG.md#020", "repository/CHANGELOG.md#020"),
        ("e2e/README.md", "../docs/a.md#part", "../../a.md#part"),
        ("CHANGELOG.md", "docs/images/a.png", "../images/a.png"),
    ],
)
def test_a_link_is_rewritten_to_lead_into_the_site(source, link, rewritten):
    assert rewrite_links(f"See [`this`]({link}).", source)[0] == f"See [`this`]({rewritten})."


def test_code_that_looks_like_a_link_is_left_alone():
    text = "`table[key](../a)`\n\n```python\ntable[key](../b)\n```\n"
    assert rewrite_links(text, "docs/a.md") == (text, [])


@pytest.fixture
def build_site(tmp_path):
    """Builds a site of one page with the project's theme and hook, and returns its folder."""

    def build_site(markdown):
        (tmp_path / "docs").mkdir()
        (tmp_path / "docs/index.md").write_text(markdown)
        folders = {"docs_dir": str(tmp_path / "docs"), "site_dir": str(tmp_path / "site")}
        build(load_config(str(ROOT / "mkdocs.yml"), nav=["index.md"], plugins=["search"], **folders))
        return tmp_path / "site"

    return build_site


def test_a_linked_folder_becomes_pages_that_show_its_files(build_site):
    site = build_site("[An example](../examples/memory)")
    assert 'href="repository/examples/memory.html"' in (site / "index.html").read_text()
    assert 'href="memory/job.yaml.html"' in (site / "repository/examples/memory.html").read_text()
    assert "TrainingJob" in (site / "repository/examples/memory/job.yaml.html").read_text()


def test_a_link_to_a_missing_file_fails_the_build(build_site, caplog):
    with pytest.raises(Abort):
        build_site("[An example](../examples/missing.yaml)")
    assert "docs/index.md links to examples/missing.yaml, which does not exist" in caplog.text


def test_a_page_loads_nothing_from_the_network(build_site):
    html = (build_site("# A page") / "index.html").read_text()
    loaded = re.findall(r'<(?:link|script|img)[^>]* (?:href|src)="([^"]*)"', html)
    assert loaded
    assert [address for address in loaded if "//" in address] == []
