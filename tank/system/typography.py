"""What an editor, a web page or a merge leaves in text that nobody meant to type."""

import re
import unicodedata

_CURLY = re.compile("[\u2018-\u201f\u00ab\u00bb]")
_DASH = re.compile("[\u2010-\u2015\u2212]")
_UNSEEN = re.compile(
    "[\0-\b\v-\x1f\x7f-\xa0\xad\u2000-\u200f\u2028-\u202f\u205f-\u2064\u3000\ufeff]"
)
_CONFLICT = re.compile(r"<{7}( |$)|={7}$|>{7}( |$)")
# Text copied from a page or a terminal has these, and joined files keep their marks.
# The joiners are not among them, since some scripts spell with those.
_WIDTHLESS = re.compile(
    "[\x1a\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]|\x1b\\[[0-9;]{0,20}m"
)
_REACH = 200


def slip_in(line: str, column: int = 0) -> str | None:
    """The cause and its remedy, if the line holds such a thing."""
    if _CONFLICT.match(line):
        return "git left a merge conflict here. Resolve it."
    if line.startswith("```"):
        return "this is a Markdown fence, copied with the text. Remove it."
    if line.startswith("version https://git-lfs"):
        return "this is a Git LFS pointer, not the file itself. Run `git lfs pull`."
    if line.lstrip()[:14].lower().startswith(("<!doctype html", "<html")):
        return "this is a web page, not the file itself. Download the raw file."
    near = line[max(column - _REACH, 0) : column + _REACH]
    if found := _CURLY.search(near):
        return f"{found[0]} is a curly quote. Type a straight one (\" or ') in its place."
    if found := _UNSEEN.search(near):
        return f"it holds an invisible character, {_named(found[0])}. Remove it."
    if found := _DASH.search(near):
        return f"it holds a typographic dash, {_named(found[0])}. Type - in its place."
    return None


def as_seen(text: str) -> str:
    """Without what takes no room on a screen, and with plain spaces for no-break ones."""
    return _WIDTHLESS.sub("", text).replace("\xa0", " ").replace("\u202f", " ")


def line_at(text: str, number: int) -> str:
    return text.split("\n", number)[:number][-1]


def _named(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".strip()
