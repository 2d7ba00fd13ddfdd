import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.system.documents import Document
from tank.system.errors import InputError
from tank.system.files import replacing, safe_name

pytestmark = pytest.mark.fast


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
