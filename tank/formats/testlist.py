"""Lists of case names: separated by white space, with # comments."""

import re
from pathlib import Path

from tank.system.text import read_text


def read_testlist(path: Path) -> dict[str, int]:
    """Each name, with the line that it first stands on."""
    names: dict[str, int] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        for word in re.sub(r"(^|\s)#.*", "", line).split():
            # A spreadsheet may quote a cell, or add empty ones after it.
            if name := word.rstrip(",;").strip('"'):
                names.setdefault(name, number)
    return names
