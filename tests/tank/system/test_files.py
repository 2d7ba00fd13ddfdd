import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.system.documents import Document
from tank.system.errors import InputError
from tank.system.files import replacing, safe_name
from tank.system.text import read_toml


@given(st.text(), st.text())
def test_a_safe_name_is_one_plain_file_name_for_one_text(one, other):
    assert re.fullmatch(r"\w[\w.+-]{0,130}", safe_name(one), re.ASCII)
    assert (safe_name(one) == safe_name(other)) == (one == other)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    (file := tmp_path / "file").write_text("old")

    with pytest.raises(OSError, match="disk full"), replacing(file) as partial:
        partial.write_text("ne")
        raise OSError("disk full")

    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("data", "said"),
    [('{"format": 2}', "Upgrade shiptank"), ('{"format": 1', "cut short"), ("[]", "no format")],
)
def test_a_document_that_cannot_be_trusted_is_refused(data, said):
    with pytest.raises(InputError, match=f"plan.json.*{said}"):
        Document.parse(data, "plan.json")


@pytest.mark.parametrize(
    ("data", "said"),
    [(b"a = 1\n# caf\xe9\n", "line 2: this is not UTF-8"), (b"a = 1\nb = \n", "line 2")],
)
def test_unreadable_toml_is_refused_with_its_line(tmp_path, data, said):
    (file := tmp_path / "file.toml").write_bytes(data)

    with pytest.raises(InputError, match=f"file.toml.*{said}"):
        read_toml(file)
