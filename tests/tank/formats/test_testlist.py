import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.formats.testlist import read_testlist


@given(
    st.lists(st.from_regex(r"[a-z][a-z0-9_/.#-]{0,8}", fullmatch=True), unique=True, min_size=1),
    st.sampled_from(["\n", "\r\n", "\r", " ", "\t", "  # why\n\n", ",,\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_names_are_read_however_the_list_was_saved(tmp_path_factory, names, between, encoding):
    file = tmp_path_factory.mktemp("list") / "list.txt"
    file.write_bytes(between.join(names).encode(encoding))

    assert list(read_testlist(file)) == names


@pytest.mark.parametrize("line", ["b", '"b"', "b;;"])
def test_a_name_keeps_the_line_that_it_first_stands_on(tmp_path, line):
    (file := tmp_path / "list.txt").write_text(f"# about\na\n\n{line}\na\n")

    assert read_testlist(file) == {"a": 2, "b": 4}
