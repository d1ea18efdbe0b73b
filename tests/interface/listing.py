"""The format of released.txt, and the rule for what may change in it.

A line is `name: fact; fact; ...`. A name may have several lines, since a line is never edited: when a limit is
widened, a new line joins the old one, and both must hold from then on.
"""

import re
from dataclasses import dataclass
from pathlib import Path

LISTING = Path(__file__).with_name("released.txt")
HEADER = """\
# Rollcast's released interface, one item to a line. Users depend on every line, so none may be changed or removed.
# `make generate` adds what is new. tests/interface/listing.py says which changes are compatible.
"""
REQUIRED = "required"
# Facts that restrict users. An item may lose or relax one, and may not gain one.
_RESTRICTION = re.compile(rf"({REQUIRED}$|at least|at most|above|shortest|longest|matches|one of|fixed$) ?(.*)")


@dataclass(frozen=True)
class Item:
    """One thing that users can depend on, such as an argument, a flag or a job field."""

    name: str
    facts: tuple[str, ...] = ()

    @classmethod
    def parse(cls, line):
        name, _, facts = line.partition(": ")
        return cls(name, tuple(facts.split("; ")) if facts else ())

    def __str__(self):
        return f"{self.name}: {'; '.join(self.facts)}" if self.facts else self.name


def parse(text):
    return [Item.parse(line) for line in text.splitlines() if line and not line.startswith("#")]


def render(items):
    ordered = sorted(set(items), key=lambda item: (item.name, item.facts))
    return HEADER + "".join(f"{item}\n" for item in ordered)


def add_to(path, current):
    """Adds the `current` items to the listing at `path`. If there are incompatibilities, it returns them instead."""
    listed = parse(path.read_text())
    if not (problems := incompatibilities(listed, current)):
        path.write_text(render([*listed, *current]))
    return problems


def incompatibilities(listed, current):
    """A sentence for each way in which the `current` items would break a user of the `listed` ones."""
    by_name, listed_names = {item.name: item for item in current}, {item.name for item in listed}
    found = []
    for old in listed:
        if (new := by_name.get(old.name)) is None:
            found.append(f"`{old.name}` is gone")
        elif not _is_compatible(old, new):
            found.append(f"`{old}` became `{new}`")
    for new in current:
        if new.name not in listed_names and REQUIRED in new.facts and _parent(new.name) in listed_names:
            found.append(f"`{new.name}` is new, so it cannot be required")
    return found


def _parent(name):
    """The function of an argument, the command of a flag, the class of a member, or the mapping of a field."""
    return re.sub(r"(\(\w+\)|(\[\])?\.\w+| [-<][^ ]+)$", "", name)


def _is_compatible(old, new):
    promises = {fact for fact in old.facts if not _RESTRICTION.match(fact)}
    before = _restrictions(old)
    return promises <= set(new.facts) and all(
        kind in before and _is_no_stricter(kind, before[kind], value) for kind, value in _restrictions(new).items()
    )


def _restrictions(item):
    return {match[1]: match[2] for match in map(_RESTRICTION.match, item.facts) if match}


def _is_no_stricter(kind, old, new):
    if kind in ("at least", "above", "shortest"):
        return float(new) <= float(old)
    if kind in ("at most", "longest"):
        return float(new) >= float(old)
    if kind == "one of":
        return set(old.split(", ")) <= set(new.split(", "))
    return old == new
