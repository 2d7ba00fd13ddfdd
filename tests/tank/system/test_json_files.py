import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.system import limits
from tank.system.errors import InputError
from tank.system.json_files import parse_json, read_json5


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("\u201cb\u201d: 1}", "is a curly quote"),
        ('"b":\xa01}', "U+00A0 no-break space"),
        ('"b": TRUE}', "lower case"),
        ('"b": 0,5}', "decimal comma"),
        ('"b": "tank\\models"}', "Write / in a path"),
        ('"b": [1,]}', "no comma after the last"),
        ("// why", "no comments"),
        ("'b': 1}", "double quotes"),
        ("=======", "merge conflict"),
        ('"b": "cut', "cut short"),
    ],
)
def test_a_slip_is_named_with_its_line(line, said):
    with pytest.raises(InputError, match=r"^f, line 2: ") as raised:
        parse_json(f'{{"a": null,\n{line}', "f")

    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" \n", "is empty"),
        ("<!DOCTYPE html>", "a web page"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ('{"a": 1, "a": 2}', 'lists "a" twice'),
        ('"\\udc00"', "half of a character"),
        ("1" * 5000, "too many digits"),
        ("[" * 65 + "]" * 65, "64 levels"),
        ('{"\\"":' * 100_000, "64 levels"),
        ("[" + "1," * limits.MOST_JSON_VALUES + "1]", "4,000,000 values"),
    ],
    ids=range(9),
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
        ("{\n\u201ca\u201d: 1}", "line 2: .* curly quote"),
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


def test_brackets_in_json5s_comments_and_strings_count_for_nothing(tmp_path):
    many = "[" * 70
    (file := tmp_path / "list.json").write_text(f"// {many}\n/* {many} */ ['{many}',]")

    assert read_json5(file) == [many]
