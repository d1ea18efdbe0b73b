"""Reads the code blocks of the docs, so that tests can run them."""

import re

from tests.helpers.system import ROOT


def blocks(page, language):
    """The text of each code block in that language on a page of docs/."""
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
