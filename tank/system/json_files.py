"""The one reader of JSON that comes from outside: bounded, and plain about what is wrong."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from tank.system import limits
from tank.system.errors import InputError
from tank.system.text_files import read_text
from tank.system.typography import line_at, slip_in

_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{},'))
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_STRING_OR_COMMENT = re.compile(
    r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|//[^\n]*+|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
_JSON5_PLACE = re.compile(r"<string>:(\d+) (.* at column (\d+))", re.DOTALL)
# By what stands just before the place where the parser stopped, and what stands at it.
_MISTAKES = (
    ("", r"//|/\*|#", "JSON has no comments. Remove it."),
    (r",\s*", r"[\]}]", "JSON allows no comma after the last item. Remove it."),
    ("", r",\s*[\]}]", "JSON allows no comma after the last item. Remove it."),
    (r"\d,\d*", r"\d|,|\s*}", "a number has a decimal comma. Write a point."),
    ("", "'", 'JSON takes only double quotes ("). Change them.'),
    ("", r"(?i:true|false|null|none)\b", "write true, false and null in lower case."),
    (r"\\?", r"\\", "a backslash begins an escape. Write / in a path, or \\\\."),
)


def read_json(path: Path, *, repeated_keys: bool = False) -> Any:
    """Raises InputError, naming the file and the line, for anything that it cannot read."""
    return parse_json(read_text(path), path, repeated_keys=repeated_keys)


def parse_json(
    text: str, where: object, *, repeated_keys: bool = False, first_line: int = 1
) -> Any:
    """A key that stands twice in one object is refused. With `repeated_keys` the last wins."""
    _check_shape(text, where)
    try:
        value = json.loads(text, object_pairs_hook=None if repeated_keys else _each_key_once)
        if _SURROGATE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(_explained(error, where, first_line)) from error
    except KeyError as error:
        raise InputError(f'{where} lists "{error.args[0]!s:.80}" twice. Remove one.') from None
    except UnicodeError as error:
        raise InputError(
            f"{where} is damaged: a \\u escape is half of a character. Make it again."
        ) from error
    except ValueError as error:
        raise InputError(f"{where} has a number with too many digits. Shorten it.") from error
    return value


def read_json5(path: Path) -> Any:
    import json5

    text = read_text(path, limits.JSON5_MIB)
    if not text.strip():
        raise InputError(f"{path} is empty. Make it again.")
    limits.check_depth(limits.bracket_depth(_STRING_OR_COMMENT.sub("", text).encode()), path)
    try:
        return json5.loads(text, allow_duplicate_keys=False)
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply. Flatten it.") from error
    except ValueError as error:
        if not (found := _JSON5_PLACE.match(str(error))):
            raise InputError(f"{path}: {error!s:.200}. Correct the JSON5 there.") from error
        slip = slip_in(line_at(text, int(found[1])), int(found[3]))
        said = slip or f"{found[2]}. Correct the JSON5 there."
        raise InputError(f"{path}, line {found[1]}: {said}") from error


def _check_shape(text: str, where: object) -> None:
    """Before parsing, since the values take thirty times the room of their text."""
    data = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(None, _NOT_MARKS).replace(b'""', b"")
    limits.check_count(marks.count(b'"') // 4, limits.MOST_JSON_VALUES, "values", where)
    skeleton = b"".join(marks.split(b'"')[::2])
    limits.check_count(sum(map(skeleton.count, b",[{")), limits.MOST_JSON_VALUES, "values", where)
    limits.check_depth(limits.bracket_depth(skeleton[: 3 * limits.MOST_JSON_VALUES]), where)


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return table


def _explained(error: json.JSONDecodeError, where: object, first_line: int) -> str:
    text, at = error.doc, error.pos
    if not text.strip():
        return f"{where} is empty. Make it again."
    place = f"{where}, line {first_line - 1 + error.lineno}"
    if not text[at:].strip() or error.msg.startswith("Unterminated string"):
        return f"{place}: this JSON is cut short. Fetch it, or make it, again."
    for before, after, said in _MISTAKES:
        if re.match(after, text[at : at + 99]) and re.search(rf"{before}\Z", text[:at][-99:]):
            return f"{place}: {said}"
    slip = slip_in(line_at(text, error.lineno), error.colno)
    cause = error.msg.removesuffix(" at")
    return f"{place}: {slip or f'this is not JSON, or is cut short ({cause}). Correct it.'}"
