"""Limits on the files that users write. docs/reference/files.md states the same figures."""

from array import array
from itertools import accumulate

from tank.system.errors import InputError

TEXT_MIB = 64
LIST_MIB = 16
TOML_MIB = 4
JSON5_MIB = 0.25
DEEPEST = 64
MOST_LINES = 500_000
LONGEST_LINE = 1_000_000
LONGEST_NAME = 1_000
MOST_JSON_VALUES = 4_000_000
MOST_TOML_VALUES = 200_000

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def check_count(found: int, most: int, things: str, where: object) -> None:
    if found > most:
        raise InputError(
            f"{where} has more than the limit of {most:,} {things}. Split it, or check that it "
            "is the right file."
        )


def lines_of(text: str, where: object) -> list[str]:
    check_count(text.count("\n"), MOST_LINES, "lines", where)
    lines = text.split("\n")
    check_count(max(map(len, lines)), LONGEST_LINE, "characters on one line", where)
    return lines


def check_depth(depth: int, where: object) -> None:
    if depth > DEEPEST:
        raise InputError(
            f"{where} is nested too deeply: the limit is {DEEPEST} levels. Flatten it."
        )


def bracket_depth(skeleton: bytes) -> int:
    """How deep the brackets go in a text whose strings and comments were taken out."""
    return max(accumulate(array("b", skeleton.translate(_STEPS, _NOT_BRACKETS))), default=0)
