import contextlib
import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from tank.system import limits
from tank.system.errors import InputError
from tank.system.toml_files import parse_toml

MARKS = st.text("a.[{\"'\\#=,\n ", max_size=8).map(lambda text: text * 70)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("b = \u201cx\u201d", "is a curly quote"),
        ('b = "x\u201d', "is a curly quote"),
        ("b =\xa01", "U+00A0 no-break space"),
        ("\ufeffb = 1", "U+FEFF"),
        ("b = \u22121", "typographic dash"),
        ("b = TRUE", "true or false, in lower case"),
        ("b = 0,5", "decimal comma"),
        ('b = "tank\\models.toml"', "Write / in a path"),
        ('b = "C:\\Users"', "Write / in a path"),
        ("b = hunter2", "needs quotes"),
        ("b: 1", "key = value"),
        ("a = 2", "twice"),
        ("<<<<<<< HEAD", "merge conflict"),
        ("```toml", "Markdown fence"),
        ("b = [1,", "Correct the TOML"),
    ],
)
def test_a_slip_is_named_with_its_line_and_the_line_is_not_quoted(line, said):
    with pytest.raises(InputError, match=r"^f, line 2: ") as raised:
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
        ("a = [" + "1," * limits.MOST_TOML_VALUES + "]", "200,000 values"),
        ("a = " + "1" * 5000, "too many digits"),
    ],
    ids=range(7),
)
def test_past_a_limit_it_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        parse_toml(text, "f")


@given(MARKS, MARKS)
def test_marks_in_strings_and_comments_count_for_nothing(key, value):
    text = tomlkit.dumps({key: value}) + "# " + value.replace("\n", "") + "\n"
    text += f'b = \'\'\'{value.replace(chr(39), "")}\'\'\'\nc = """"[[\\"""""\n'

    assert parse_toml(text, "f") == tomllib.loads(text)


@given(st.lists(st.sampled_from([*"a.[]{}\"'\\#=,\n 1\xa0", '"""', "a = "])).map("".join))
def test_any_text_gives_a_table_or_an_input_error(text):
    with contextlib.suppress(InputError):
        assert parse_toml(text, "f") == tomllib.loads(text)
