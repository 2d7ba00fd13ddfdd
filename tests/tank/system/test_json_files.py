import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.system import limits
from tank.system.errors import InputError
from tank.system.json_files import parse_json, read_json5

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("\u201cb\u201d: 1}", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ('"b":\xa01}', "U+00A0 NO-BREAK SPACE"),
        ('"b": TRUE}', "column 6: invalid JSON"),
        ('"b": "tank\\models"}', "Invalid \\escape"),
        ("// why", "column 1: invalid JSON"),
        ("=======", "column 1: invalid JSON"),
        ('"b": "cut', "cut short"),
    ],
)
def test_a_syntax_error_names_its_line(line, said):
    with pytest.raises(InputError, match=r"^f, line 2, ") as raised:
        parse_json(f'{{"a": null,\n{line}', "f")

    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" \n", "cut short"),
        ("<!DOCTYPE html>", "line 1, column 1: invalid JSON"),
        ('{"a": 1, "a": 2}', 'lists "a" twice'),
        ('"\\udc00"', "is damaged"),
        ("1" * 5000, "is damaged"),
        ("[" * 65 + "]" * 65, "64 levels"),
        ('{"\\"":' * 100_000, "64 levels"),
    ],
    ids=range(7),
)
def test_what_cannot_be_used_is_refused_with_its_cause(text, said):
    with pytest.raises(InputError, match=f"^f.*{said}"):
        parse_json(text, "f")


@given(st.text('[{"\\,😀', max_size=6))
def test_marks_in_strings_count_for_nothing(marks):
    value = {marks * 70: marks}
    for _ in range(limits.DEEPEST - 1):
        value = [marks, value, ""]

    assert parse_json(json.dumps(value), "f") == value
    with pytest.raises(InputError, match="64 levels"):
        parse_json(json.dumps([value]), "f")


@given(st.lists(st.sampled_from([*'[]{}"\\:,\n1\xa0', '"a"', "true"])).map("".join))
def test_any_text_gives_a_value_or_an_input_error(text):
    with contextlib.suppress(InputError):
        assert parse_json(text, "f") == json.loads(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{\n\u201ca\u201d: 1}", "line 2, .*U.201C"),
        ("{a: 1, a: 2}", "Duplicate key"),
        ("[" * 5000, "64 levels"),
        (" " * 2**18 + "{}", "limit of 0.25 MiB"),
    ],
    ids=range(4),
)
def test_json5_is_bounded_and_explained_too(tmp_path, text, said):
    (file := tmp_path / "list.json").write_bytes(text.encode())

    with pytest.raises(InputError, match=f"list.json.*{said}"):
        read_json5(file)
