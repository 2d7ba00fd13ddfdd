import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.formats.testlist import read_digests, read_testlist
from tank.system import limits
from tank.system.errors import InputError

pytestmark = pytest.mark.fast


@given(
    st.lists(st.from_regex(r"[a-z][a-z0-9_/.#-]{0,8}", fullmatch=True), unique=True, min_size=1),
    st.sampled_from(["\n", "\r\n", "\r", " ", "\t", "  # why\n\n", ",,\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_names_are_read_however_the_list_was_saved(tmp_path_factory, names, between, encoding):
    file = tmp_path_factory.mktemp("list") / "list.txt"
    file.write_bytes(between.join(names).encode(encoding))

    assert list(read_testlist(file)) == names


@pytest.mark.parametrize(
    "line", ["b", '"b"', "b;;", "\u201cb\u201d", "\ufeffb\u200b\xa0", "\x1b[32mb\x1b[0m", "b,# why"]
)
def test_a_name_keeps_the_line_that_it_first_stands_on(tmp_path, line):
    (file := tmp_path / "list.txt").write_text(f"sep=;\na\n\n{line}\na\n", encoding="utf-8")

    assert read_testlist(file) == {"a": 2, "b": 4}


def test_a_name_may_have_windows_slashes(tmp_path):
    (file := tmp_path / "list.txt").write_text("ops\\add")

    assert list(read_testlist(file)) == ["ops/add"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n", "is empty"),
        ("a\n<<<<<<< HEAD\nb", "line 2: .<<<<<<<. is not a name"),
        ("bert\u2013base", "line 1: .*EN DASH"),
        ("a" * (limits.LONGEST_NAME + 1), "1,000 characters in a name"),
        ("a " * limits.LONGEST_LINE, "1,000,000 characters on one line"),
        ("a\n" * (limits.MOST_LINES + 1), "500,000 lines"),
        ("a " * limits.MOST_LINES + "\na", "500,000 names"),
    ],
    ids=range(7),
)
def test_a_list_that_cannot_be_meant_is_refused(tmp_path, text, said):
    (file := tmp_path / "list.txt").write_bytes(text.encode())

    with pytest.raises(InputError, match=f"list.txt.*{said}"):
        read_testlist(file)


@pytest.mark.parametrize(
    "line", ["{}  org/a", "{} *org\\a", "{};org/a;;", "\ufeff{}\torg/a # ours"]
)
def test_a_digest_reaches_its_name_however_the_line_was_saved(tmp_path, line):
    (file := tmp_path / "digests").write_bytes(line.format("AB" * 32).encode())

    assert read_digests(file) == {"org/a": "ab" * 32}
