"""The sources whose cases are in the layout of ONNX's own test data."""

import pytest

from tank.formats import arrays
from tank.system.errors import InputError
from tank.system.files import remove
from tests.support.projects import write_case


@pytest.mark.parametrize(
    ("missing", "said"),
    [
        ("model.onnx", "cases/add has no model.onnx"),
        ("test_data_set_0", "cases/add has no test_data_set_0/output_0.pb"),
        ("test_data_set_0/input_0.pb", "cases/add/test_data_set_0 has no input_0.pb"),
        ("test_data_set_0/input_1.pb", "cases/add/test_data_set_0 has no input_1.pb"),
        ("test_data_set_0/output_0.pb", "cases/add/test_data_set_0 has no output_0.pb"),
    ],
)
def test_a_case_with_a_file_missing_is_listed_and_refused(tmp_path, listed, fetched, missing, said):
    write_case(tmp_path / "cases/add")
    remove(tmp_path / "cases/add" / missing)
    case = listed(kind="folder", path="cases")["add"]

    with pytest.raises(InputError, match=said):
        fetched(case)


@pytest.mark.parametrize("kept", [0, 6, -1])
def test_a_tensor_that_is_cut_short_is_refused(tmp_path, listed, fetched, kept):
    write_case(tmp_path / "cases/add")
    file = tmp_path / "cases/add/test_data_set_0/input_0.pb"
    file.write_bytes(file.read_bytes()[:kept])

    with pytest.raises(InputError, match=r"input_0\.pb is not a readable tensor file"):
        fetched(listed(kind="folder", path="cases")["add"])


def test_a_missing_folder_is_refused(listed):
    with pytest.raises(InputError, match=r"Correct `path` in \[suites.s\]"):
        listed(kind="folder", path="cases")


def test_a_list_takes_cases_by_name_or_id_and_drops_no_unknown_name(tmp_path, listed):
    for name in ("add", "mul", "sub", ".hidden"):
        write_case(tmp_path / "cases" / name)
    (tmp_path / "good.txt").write_text("sub s/add")
    (tmp_path / "bad.txt").write_text("add\nmull\n.hidden\n")

    assert list(listed(kind="folder", path="cases", testsfile="good.txt")) == ["add", "sub"]
    with pytest.raises(InputError, match=r'bad.txt, line 2: .*"mull".*"mul"\?.*1 more unknown'):
        listed(kind="folder", path="cases", testsfile="bad.txt")


def test_a_pinned_onnx_that_ships_folders_gives_its_own_cases(listed, fetched, cache):
    cases = listed(kind="onnx-node", onnx="1.20.0", atol=0.5)

    (data,) = fetched(cases["test_add"]).datasets

    a, b, total = (arrays.load(tensor, cache) for tensor in (*data.inputs, *data.outputs))
    assert (a + b == total).all()
    assert len(cases) == 1653
    assert (cases["test_add"].tolerance.rtol, cases["test_add"].tolerance.atol) == (1e-3, 0.5)
    assert "strings" in cases["test_string_concat"].skip
