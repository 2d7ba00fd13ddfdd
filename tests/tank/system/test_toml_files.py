import contextlib
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.system.errors import InputError
from tank.system.toml_files import parse_toml

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("b = \u201cx\u201d", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ('b = "x\u201d', "U+201D RIGHT DOUBLE QUOTATION MARK"),
        ("b =\xa01", "U+00A0 NO-BREAK SPACE"),
        ("\ufeffb = 1", "U+FEFF"),
        ("b = \u22121", "U+2212 MINUS SIGN"),
        ("b = TRUE", "column 5: invalid TOML"),
        ('b = "tank\\models.toml"', "Unescaped"),
        ("b = hunter2", "column 5: invalid TOML"),
        ("a = 2", "Cannot overwrite"),
        ("<<<<<<< HEAD", "column 1: invalid TOML"),
        ("b = [1,", "column 8: invalid TOML"),
    ],
)
def test_a_syntax_error_names_its_line_and_does_not_quote_it(line, said):
    with pytest.raises(InputError, match=r"^f, line 2, ") as raised:
        parse_toml(f"a = 1\n{line}\n", "f")

    assert said in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a = " + "[" * 5000, "64 levels"),
        ("a = " + "{a = " * 5000, "64 levels"),
        ("a." * 100_000 + "a = 1", "64 levels"),
        ("[" + "'a' . " * 100 + "a]", "64 levels"),
        ("a = " + "{a.a.a.a = " * 20 + "1" + "}" * 20, "64 levels"),
        ("a = " + "1" * 5000, "too many digits"),
    ],
    ids=range(6),
)
def test_past_a_limit_it_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        parse_toml(text, "f")


def test_a_long_row_of_decimals_is_not_taken_for_a_dotted_key():
    assert parse_toml("a = [\n" + "0.5, " * 2000 + "]", "f") == {"a": [0.5] * 2000}


@given(st.lists(st.sampled_from([*"a.[]{}\"'\\#=,\n 1\xa0", '"""', "a = "])).map("".join))
def test_any_text_gives_a_table_or_an_input_error(text):
    with contextlib.suppress(InputError):
        assert parse_toml(text, "f") == tomllib.loads(text)
