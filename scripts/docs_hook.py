"""An MkDocs hook that adds to the site the repository's files that the docs link to.

A link such as `../examples/memory` works on a code host, but points outside the site. So each such file or folder
becomes a page under `repository/`, and the link is rewritten to lead there.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parent.parent
# Code is matched too, and first, so that text inside it is never taken for a link.
_CODE_OR_LINK = re.compile(r"(?s)(`+).*?\1|\]\((?![a-z]+:)(?P<path>[^)#\s]+)(?P<anchor>#[^)\s]*)?\)")
_LANGUAGES = {".py": "python", ".yaml": "yaml", ".yml": "yaml", ".json": "json", ".toml": "toml"}
# Source files would crowd the docs out of search results, and their long lines need the page's full width.
_FRONT_MATTER = "---\nsearch: {exclude: true}\nhide: [toc]\n---\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Rewrites the links of every page, and adds a page for each path that they lead to outside `docs/`."""
    pending = [(f"docs/{file.src_uri}", file) for file in files.documentation_pages()]
    while pending:
        source, file = pending.pop()
        file.content_string, targets = rewrite_links(file.content_string, source)
        for target in targets:
            if not (ROOT / target).exists():
                raise PluginError(f"{source} links to {target}, which does not exist")
            if not target.startswith("docs/") and files.get_file_from_path(uri := site_path(target)) is None:
                page = File.generated(config, uri, content=page_for(target), inclusion=InclusionLevel.NOT_IN_NAV)
                files.append(page)
                pending.append((target, page))
    return files


def site_path(path: str) -> str:
    """Where a path of the repository is in the site."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    visible = f"/{path}".replace("/.", "/dot-")  # Many web servers hide names that begin with a dot.
    return f"repository{visible.removesuffix('.md')}.md"


def rewrite_links(markdown: str, source: str) -> tuple[str, list[str]]:
    """The text of the repository's file `source` with its links leading into the site, and the paths that they name."""
    targets = []

    def rewrite(match: re.Match[str]) -> str:
        if match["path"] is None:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), match["path"]))
        targets.append(target)
        anchor = match["anchor"] if match["anchor"] and target.endswith(".md") else ""
        return f"]({posixpath.relpath(site_path(target), posixpath.dirname(site_path(source)) or '.')}{anchor})"

    return _CODE_OR_LINK.sub(rewrite, markdown), targets


def page_for(path: str) -> str:
    """The Markdown that shows a file or a folder of the repository."""
    file = ROOT / path
    if file.is_dir():
        names = sorted(entry.name for entry in file.iterdir() if not entry.name.startswith((".", "__pycache__")))
        body = "".join(f"- [`{name}`]({file.name}/{name})\n" for name in names)
    else:
        try:
            text = file.read_text(encoding="utf-8")
        except UnicodeDecodeError:
            return f"{_FRONT_MATTER}# `{path}`\n\nThis file is not text. Open it in a clone of the repository.\n"
        if file.suffix == ".md":
            return text
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        body = f"{fence}{_LANGUAGES.get(file.suffix, 'text')}\n{text.rstrip()}\n{fence}\n"
    return f"{_FRONT_MATTER}# `{path}`\n\n{body}"
