"""Test data reaches the input or output that it is named for, from every source."""

import io
import shutil

import numpy as np
import onnx
import pytest

from tank.formats import arrays
from tank.formats.onnx_model import read_signature
from tank.sources.onnx_ports import ports_for
from tank.system.errors import InputError
from tank.system.files import write_atomic
from tests.support.cases import onnx_model, write_onnx_case

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("labels", "ports"),
    [
        (["b", "a"], ["b", "a"]),
        (["x", "y"], ["a", "b"]),
        (["b", "y"], ["b", "a"]),
        (["b", "b"], ["a", "b"]),
        (["x", "y", "z"], ["a", "w", "b"]),
        (["w", "x", "y"], ["w", "a", "b"]),
    ],
)
def test_names_decide_and_then_positions(labels, ports):
    assert ports_for(labels, ["a", "w", "b"], optional={"w"}) == ports


def write_case(folder, *datasets):
    """Each dataset is the inputs and the outputs, by name, in the order of their files."""
    signature = "(float[1] a, float[1] w, float[1] b) => (float[1] y, float[1] z)"
    model = onnx_model(signature, "y = Sub(a, b) z = Mul(a, w)")
    for name, size in (("w", 1), ("large", 5000)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(size, "f"), name))
    write_atomic(folder / "model.onnx", model.SerializeToString())
    for number, sides in enumerate(datasets):
        for side, named in zip(("input", "output"), sides, strict=True):
            for k, (name, value) in enumerate(named.items()):
                data = onnx.numpy_helper.from_array(np.float32([value]), name).SerializeToString()
                write_atomic(folder / f"test_data_set_{number}/{side}_{k}.pb", data)


SHUFFLED = ({"b": 2, "w": 3, "a": 7}, {"z": 21, "y": 5})
MODELS = """
[models.net]
path = "cases/net/model.onnx"
inputs = ["cases/net/test_data_set_0/input_0.pb", "cases/net/test_data_set_0/input_1.pb",
          "cases/net/test_data_set_0/input_2.pb"]
outputs = ["cases/net/test_data_set_0/output_0.pb", "cases/net/test_data_set_0/output_1.pb"]
"""
SUITES = {
    "folder": {"path": "cases"},
    "names": {"file": "names.txt", "address": "{name}.zip"},
    "models": {"file": "models.toml"},
}


@pytest.fixture
def case_from(tmp_path, listed):
    def case_from(kind):
        (tmp_path / "cases/net/._other.onnx").write_bytes(b"\0\5\x16\7")
        (tmp_path / "models.toml").write_text(MODELS if kind == "models" else "")
        (tmp_path / "names.txt").write_text("net")
        shutil.make_archive(tmp_path / "net", "zip", tmp_path / "cases")
        return listed(kind=kind, **SUITES[kind])["net"]

    return case_from


def numbers(tensors, cache):
    return [arrays.load(tensor, cache).item() for tensor in tensors]


@pytest.mark.parametrize("kind", SUITES)
def test_named_data_is_put_in_order_and_replaces_a_default(
    tmp_path, case_from, fetched, cache, kind
):
    write_case(tmp_path / "cases/net", SHUFFLED)

    program = fetched(case_from(kind))

    (data,) = program.datasets
    assert (numbers(data.inputs, cache), numbers(data.outputs, cache)) == ([7, 3, 2], [5, 21])
    expected = onnx.load(tmp_path / "cases/net/model.onnx")
    del expected.graph.initializer[0]
    assert onnx.load(io.BytesIO(cache.blob(program.files[program.main]).read_bytes())) == expected


def test_a_default_serves_the_sets_that_do_not_replace_it(tmp_path, case_from, fetched, cache):
    write_case(tmp_path / "cases/net", SHUFFLED, ({"a": 7, "b": 2}, {"y": 5, "z": 7}))

    datasets = fetched(case_from("folder")).datasets

    assert [numbers(data.inputs, cache) for data in datasets] == [[7, 3, 2], [7, 1, 2]]


def test_a_model_keeps_a_default_that_no_data_replaces(tmp_path, case_from, fetched, cache):
    write_case(tmp_path / "cases/net", ({"a": 7, "b": 2}, {"y": 5, "z": 7}))

    program = fetched(case_from("folder"))

    assert read_signature(cache.blob(program.files["model.onnx"]), "net").optional == {"w"}


def test_data_for_a_default_cannot_stand_in_for_another_input(tmp_path, case_from, fetched):
    write_case(tmp_path / "cases/net", ({"a": 7, "w": 2}, {"y": 5, "z": 7}))

    with pytest.raises(InputError, match='test_data_set_0 has no data for the input "b"'):
        fetched(case_from("folder"))


def test_what_macos_adds_to_an_archive_is_no_model(tmp_path, case_from, fetched):
    write_case(tmp_path / "cases/net", SHUFFLED)
    (tmp_path / "cases/net/model.onnx").rename(tmp_path / "cases/net/other.onnx")

    assert len(fetched(case_from("names")).datasets) == 1


def test_a_model_of_strings_is_a_planned_skip_where_listing_can_see_it(
    tmp_path, case_from, listed, fetched
):
    words = np.array(["a"], dtype=object)
    signature = "(string[1] x) => (string[1] y)"
    write_onnx_case(tmp_path / "cases/net", signature, "y = Identity(x)", ([words], [words]))
    (tmp_path / "other.toml").write_text('[models.net]\npath = "cases/net/model.onnx"')

    assert '"x" holds strings' in case_from("folder").skip
    assert '"x" holds strings' in listed(kind="models", file="other.toml")["net"].skip
    with pytest.raises(InputError, match=r"holds strings.*skip it"):
        fetched(case_from("names"))


def test_a_sequence_is_a_planned_skip_unless_its_data_are_arrays(tmp_path, case_from):
    x, folder = np.float32([1]), tmp_path / "cases/net"
    signature = "(float[1] x) => (seq(float[1]) y)"
    write_onnx_case(folder, signature, "y = SequenceConstruct(x)", ([x], [x]))
    assert case_from("folder").skip is None

    sequence = onnx.numpy_helper.from_list([x]).SerializeToString()
    (folder / "test_data_set_0/output_0.pb").write_bytes(sequence)

    assert '"y" is not a tensor' in case_from("folder").skip
