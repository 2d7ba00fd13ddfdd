"""The one reader of TOML: bounded, and plain about what is wrong."""

import re
import tomllib
from pathlib import Path
from typing import Any

from tank.system import limits
from tank.system.errors import InputError
from tank.system.text_files import read_text
from tank.system.typography import line_at, slip_in

# No closing quote is required, so that the search never starts over.
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|\#[^\n]*+""",
    re.DOTALL,
)
_DOTTED = re.compile(rb"(?:\.[\w \t-]*+)++")
_PLACE = re.compile(r"(.*) \(at line (\d+), column (\d+)\)", re.DOTALL)
_BACKSLASH = "between double quotes a backslash begins an escape. Write / in a path, or \\\\."
# By how tomllib's message starts, and what stands at the place where it stopped.
_MISTAKES = (
    ("Unescaped", "", _BACKSLASH),
    ("Invalid hex", "", _BACKSLASH),
    ("Invalid value", r"(?i:true|false|yes|no|on|off)\b", "write true or false, in lower case."),
    ("Invalid value", r"[A-Za-z/]", "text needs quotes around it. Add them."),
    ("Expected newline", r",\d", "a number has a decimal comma. Write a point."),
    ("Expected '='", ":", "a setting is written key = value. Put = in place of the colon."),
    ("Cannot (overwrite|declare)", "", "this setting or table is there twice. Remove one."),
)


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, limits.TOML_MIB), path)


def parse_toml(text: str, where: object) -> dict[str, Any]:
    _check_shape(text, where)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(_explained(str(error), text, where)) from error
    except ValueError as error:
        raise InputError(f"{where} has a number with too many digits. Shorten it.") from error
    limits.check_depth(_depth(document), where)
    return document


def _check_shape(text: str, where: object) -> None:
    """Before parsing, since tomllib takes memory by the square of a dotted key's length."""
    skeleton = _STRING_OR_COMMENT.sub("s", text).encode()
    limits.check_count(sum(map(skeleton.count, b"=,.[{")), limits.MOST_TOML_VALUES, "values", where)
    parts = max((key.count(b".") for key in _DOTTED.findall(skeleton)), default=0)
    limits.check_depth(max(parts, limits.bracket_depth(skeleton)), where)


def _depth(document: dict[str, Any]) -> int:
    level: list[Any] = [document]
    depth = 0
    while level:
        inner = (item for one in level for item in (one.values() if type(one) is dict else one))
        level, depth = [item for item in inner if isinstance(item, dict | list)], depth + 1
    return depth


def _explained(message: str, text: str, where: object) -> str:
    """Never quotes the line, which may hold a password."""
    if found := _PLACE.fullmatch(message):
        cause, number, column = found[1], int(found[2]), int(found[3])
    else:
        cause, number, column = message, text.rstrip("\n").count("\n") + 1, 0
    line = line_at(text, number)
    rest = line[column - 1 :] if column else ""
    mistakes = (said for why, at, said in _MISTAKES if re.match(why, cause) and re.match(at, rest))
    said = next(mistakes, None) or slip_in(line, column) or f"{cause:.200}. Correct the TOML there."
    return f"{where}, line {number}: {said}"
