"""Reads TOML files."""

import re
import tomllib
from pathlib import Path
from typing import Any

from tank.system import limits
from tank.system.errors import InputError
from tank.system.text import syntax_error
from tank.system.text_files import read_text

# tomllib's memory grows with the square of a dotted key's length.
_VERY_LONG_KEY = re.compile(r"^(?:[^=.,#\n]++\.){1000}", re.MULTILINE)


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, limits.TOML_MIB), path)


def parse_toml(text: str, where: object) -> dict[str, Any]:
    if _VERY_LONG_KEY.search(text):
        raise limits.too_deep(where)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        lines = text.rstrip("\n").split("\n")
        found = re.search(r"\(at line (\d+), column (\d+)\)$", str(error))
        number, column = map(int, found.groups()) if found else (len(lines), len(lines[-1]) + 1)
        cause = f"invalid TOML: {str(error).rpartition(' (at ')[0]}"
        raise syntax_error(where, number, column, cause, text.split("\n")[number - 1]) from None
    except RecursionError:
        raise limits.too_deep(where) from None
    except ValueError as error:
        raise InputError(f"{where} has a number with too many digits. Shorten it.") from error
    limits.check_depth(document, where)
    return document
