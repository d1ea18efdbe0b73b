"""Adds what is new in the public interface to released.txt: `python -m tests.interface`, which `make generate` runs."""

import argparse
import contextlib
import os
import sys
from pathlib import Path

import rollcast
from tests.helpers.system import ROOT
from tests.interface import commands, kubernetes_api, listing, outputs, python_api


def current_items():
    """The interface of whichever Rollcast this process has imported."""
    tree = Path(rollcast.__file__).parents[2]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [tree / "runtime", tree / "operator", ROOT]))
    with contextlib.redirect_stdout(sys.stderr):  # Jobs print their progress.
        return [*python_api.items(), *commands.items(tree), *kubernetes_api.items(tree), *outputs.items()]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.interface", description=__doc__)
    parser.add_argument("--print", action="store_true", help="print the current interface, and change no file")
    if parser.parse_args().print:
        print(listing.render(current_items()), end="")
    elif problems := listing.add_to(listing.LISTING, current_items()):
        sys.exit("\n".join(["Nothing was added, because these changes would break users:", *problems]))


if __name__ == "__main__":
    main()
