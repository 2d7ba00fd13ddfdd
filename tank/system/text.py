"""Reads the text files that users write, however their editor saved them."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

from tank.system.errors import InputError

LARGEST_TEXT_FILE = 64 * 2**20


def read_text(path: Path) -> str:
    """The file's text with \\n line ends. UTF-8, or UTF-16 with its mark."""
    try:
        if path.stat().st_size > LARGEST_TEXT_FILE:
            raise InputError(f"{path} is larger than the limit of 64 MiB. Is it the right file?")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} holds NUL bytes, so it is not text. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", text)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}. Correct the TOML there.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply. Flatten it.") from error


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(names: list[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def tail(text: str, lines: int = 15) -> str:
    """The end of a child's output, indented to stand under a message."""
    return "\n".join(f"    {line}" for line in text.strip().splitlines()[-lines:])
