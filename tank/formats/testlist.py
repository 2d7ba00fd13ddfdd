"""Lists of case names: separated by white space, with # comments."""

import re
from pathlib import Path

from tank.system.errors import InputError
from tank.system.text import read_text


def read_testlist(path: Path) -> dict[str, int]:
    """Each name, with the line that it first stands on."""
    names: dict[str, int] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        # Lists that were joined keep their byte order marks, and `copy` adds an end mark.
        for word in re.sub(r'(^|\s)"?#.*', "", re.sub("[\ufeff\x1a]", " ", line)).split():
            # A spreadsheet may quote a cell, or add empty ones around it.
            if name := word.strip(',;"'):
                names.setdefault(name, number)
    return names


def read_digests(path: Path) -> dict[str, str]:
    """Lines of a sha256 and a name, as sha256sum writes them."""
    digests: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        if not (found := re.fullmatch(r"([0-9a-fA-F]{64})\s+\*?(\S+)", line)):
            raise InputError(f"{path}, line {number}: this is not a sha256 and a name. Correct it.")
        if digests.setdefault(found[2], found[1].lower()) != found[1].lower():
            raise InputError(f'{path}, line {number}: "{found[2]}" has two digests. Remove one.')
    return digests
