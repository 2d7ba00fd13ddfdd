"""The one reader of text that users write, however it was saved, and the one way to rewrite it."""

import codecs
import contextlib
import re
import shutil
from collections import Counter
from pathlib import Path

from tank.system import limits
from tank.system.errors import InputError
from tank.system.files import replacing

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16's, which it starts with.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook, a Word document or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"{\\rtf": "rich text",
    b"%PDF-": "a PDF",
    b"\x1f\x8b": "compressed with gzip",
}
_WIDE = {"utf-16-le": rb"([^\0]\0){2}", "utf-16-be": rb"(\0[^\0]){2}"}
_DECLARED = re.compile(rb"(?:#.*\n)?#.*?coding[:=][ \t]*([-\w.]+)")  # As Python files may.
# Other scripts have runs of high bytes, or ones that cp1252 keeps for rare signs. A sequence that
# is valid UTF-8 means a mixture.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{3}|[\x82\x83\x86-\x89\x8b]|[\xc2-\xc5][\x80-\xbf]")
_LINE_END = re.compile(r"(\r\r\n|\r\n|\r|\n)")


def read_text(path: Path, most_mib: float = limits.TEXT_MIB, shown: str | None = None) -> str:
    """The file's text, with \\n line ends. `shown` is its name in errors, if not its path."""
    return decode_text(_read(path, most_mib), shown or path, most_mib)


def decode_text(data: bytes, where: object, most_mib: float = limits.TEXT_MIB) -> str:
    if len(data) > most_mib * 2**20:
        raise InputError(
            f"{where} is larger than the limit of {most_mib} MiB. Is it the right file?"
        )
    # Python's csv module doubles the \r on Windows, and `copy` ends a file with Ctrl-Z.
    text = _decoded(data, where)[2].removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def rewrite_text(path: Path, text: str) -> None:
    """Writes `text`, whose lines end in \\n, in the file's own encoding, line ends and mode."""
    exists = path.exists()
    mark, encoding, old = _decoded(path.read_bytes() if exists else b"", path)
    text = _with_line_ends(text, old)
    data = mark + text.encode(encoding, errors="replace")
    if not _holds(data, text):
        data = text.encode()  # Rather another encoding than a lost character.
    with replacing(path.resolve()) as partial:
        partial.write_bytes(data)
        if exists:
            shutil.copymode(path, partial)


def _read(path: Path, most_mib: float) -> bytes:
    try:
        with path.open("rb") as file:  # A pipe or a device has no size to ask for.
            return file.read(int(most_mib * 2**20) + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error


def _decoded(data: bytes, where: object) -> tuple[bytes, str, str]:
    """The byte order mark, the encoding, and the text with its own line ends."""
    for start, kind in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{where} is {kind}, not text. Save it as plain text, in UTF-8.")
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS[mark] if mark else _unmarked_encoding(data)
    body = data[len(mark) :]
    try:
        text = body.decode(encoding)
    except UnicodeDecodeError as error:
        line = _last_line(body[: error.start].decode(encoding))
        raise InputError(
            f"{where}, line {line}: this is not {encoding.upper()}. Save it as UTF-8."
        ) from error
    if (at := text.find("\0")) >= 0:
        raise InputError(
            f"{where}, line {_last_line(text[:at])}: this holds NUL bytes, so it is damaged, or "
            "mixes encodings, as PowerShell's >> leaves it. Save it as UTF-8."
        )
    return mark, encoding, text


def _unmarked_encoding(data: bytes) -> str:
    for encoding, start in _WIDE.items():
        if re.match(start, data):
            return encoding
    declared = [found[1].decode()] if (found := _DECLARED.match(data[:1000])) else []
    for encoding in ("utf-8", *declared):
        if _is_in(encoding, data):
            return encoding
    return "cp1252" if _is_in("cp1252", data) and not _NOT_WESTERN.search(data) else "utf-8"


def _is_in(encoding: str, data: bytes) -> bool:
    with contextlib.suppress(UnicodeError, LookupError):
        data.decode(encoding)
        return True
    return False


def _holds(data: bytes, text: str) -> bool:
    with contextlib.suppress(InputError):
        return _decoded(data, "")[2] == text
    return False


def _last_line(text: str) -> int:
    return (text.count("\n") or text.count("\r")) + 1


def _with_line_ends(text: str, old: str) -> str:
    """A line that stays keeps its own end, so that a diff shows only what changed."""
    pieces = _LINE_END.split(old)
    ends, (*lines, last) = pieces[1::2], text.split("\n")
    if len(ends) != len(lines):
        usual = Counter(ends).most_common(1)[0][0] if ends else "\n"
        own = dict(zip(pieces[::2], ends, strict=False))
        ends = [own.get(line, usual) for line in lines]
    return "".join(line + end for line, end in zip(lines, ends, strict=True)) + last
