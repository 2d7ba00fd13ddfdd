"""Reads the text files that users write, and rewrites them in the form they were saved in."""

import logging
import re
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tank.system import limits
from tank.system.errors import InputError
from tank.system.files import replacing

# Rows of the manual's table of encodings that UnicodeDammit does not cover.
_UTF16_STARTS = {
    "utf-16le": rb"([^\0]\0){2}",
    "utf-16be": rb"(\0[^\0]){2}",
    "utf-16": rb"(\xff\xfe|\xfe\xff)\Z",  # An empty file.
}
_CODING_LINE = re.compile(rb"(?:#.*\n)?#.*?coding[:=][ \t]*([-\w.]+)")
# Read as Windows-1252, another script or a mixture with UTF-8 would be garbled without a word.
_NOT_WESTERN = re.compile(
    rb"[\x80-\xff]{3}|[\x81-\x83\x86-\x89\x8b\x8d\x8f\x90\x9d]|[\xc2-\xc5][\x80-\xbf]"
)
_NOT_PLAIN_TEXT = re.compile(r"\0|\A\{\\rtf|\A%PDF-")
# Latin-1 accepts any bytes, so the library never goes on to guess.
_SINGLE_BYTE = ("windows-1252", "latin_1")
_LINE_END = re.compile(r"(\r\r\n|\r\n|\r|\n)")  # Python's csv module doubles the \r on Windows.

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It warns about every empty file.


@dataclass(frozen=True)
class Decoded:
    byte_order_mark: bytes
    encoding: str
    original: str  # With the file's own line ends.
    garbled: bool

    @property
    def text(self) -> str:
        """With \\n line ends, and without the Ctrl-Z that DOS's `copy` appends."""
        text = self.original.removesuffix("\x1a")
        return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes) -> Decoded:
    from bs4.dammit import UnicodeDammit

    utf16 = [name for name, start in _UTF16_STARTS.items() if re.match(start, data)]
    declared = _CODING_LINE.match(data[:1000])
    named = [declared[1].decode().lower()] if declared else []
    result = UnicodeDammit(data, user_encodings=[*utf16, "utf-8", *named, *_SINGLE_BYTE])
    mark = data[: len(data) - len(result.markup)]
    encoding = result.original_encoding or "utf-8"
    assumed = encoding in _SINGLE_BYTE and encoding not in named
    garbled = assumed and bool(mark or _NOT_WESTERN.search(data))
    return Decoded(mark, encoding, result.unicode_markup or "", garbled)


def read_text(path: Path, most_mib: float = limits.TEXT_MIB, shown: str | None = None) -> str:
    """The file's text, with \\n line ends. `shown` is its name in errors, if not its path."""
    try:
        with path.open("rb") as file:  # A pipe or a device has no size to ask for.
            data = file.read(int(most_mib * 2**20) + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    return decode_text(data, shown or path, most_mib)


def decode_text(data: bytes, where: object, most_mib: float = limits.TEXT_MIB) -> str:
    if len(data) > most_mib * 2**20:
        raise InputError(
            f"{where} is larger than the limit of {most_mib} MiB. Is it the right file?"
        )
    decoded = decode(data)
    text = decoded.text
    if found := _NOT_PLAIN_TEXT.search(text):
        raise InputError(
            f"{where}, line {_line_number(text[: found.start()])}: this is not plain text. It is "
            "a workbook, a document or an archive, or it mixes encodings, as PowerShell's >> "
            "does. Save it as plain text, in UTF-8."
        )
    if decoded.garbled:
        valid = data.decode(errors="replace").partition("\ufffd")[0]
        raise InputError(
            f"{where}, line {_line_number(valid)}: this is not UTF-8. Save it as UTF-8."
        )
    return text


def rewrite_text(path: Path, text: str) -> None:
    """Writes `text`, whose lines end in \\n, in the file's own encoding, line ends and mode."""
    exists = path.exists()
    old = decode(path.read_bytes() if exists else b"")
    text = _with_line_ends(text, old.original)
    data = old.byte_order_mark + text.encode(old.encoding, errors="replace")
    new = decode(data)
    if new.garbled or new.original != text:
        data = text.encode()  # Changing the encoding is better than losing a character.
    with replacing(path.resolve(), durable=True) as partial:
        partial.write_bytes(data)
        if exists:
            shutil.copymode(path, partial)


def _line_number(text_before: str) -> int:
    return len(_LINE_END.findall(text_before)) + 1


def _with_line_ends(text: str, old: str) -> str:
    """A line that stays keeps its own end, so that a diff shows only what changed."""
    pieces = _LINE_END.split(old)
    old_lines, ends = pieces[::2], pieces[1::2]
    *lines, last = text.split("\n")
    if len(ends) != len(lines):
        usual = Counter(ends).most_common(1)[0][0] if ends else "\n"
        end_of = dict(zip(old_lines, ends, strict=False))
        ends = [end_of.get(line, usual) for line in lines]
    return "".join(line + end for line, end in zip(lines, ends, strict=True)) + last
