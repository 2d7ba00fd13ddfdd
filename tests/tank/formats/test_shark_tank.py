import csv
import hashlib

import ml_dtypes
import numpy as np
import pytest

from tank.formats import arrays, shark_tank
from tank.model.case import CaseRef, Dataset, Program

pytestmark = pytest.mark.fast

MLIR = b"func.func @forward() { return }\n"


def ref(id_):
    suite, _, name = id_.partition("/")
    return CaseRef(suite=suite, name=name, kind="folder", spec={})


@pytest.fixture
def write(tmp_path, cache):
    def write(inputs, outputs):
        (mlir := tmp_path / "imported").write_bytes(MLIR)
        dataset = Dataset(
            inputs=[arrays.store(array, cache) for array in inputs],
            outputs=[arrays.store(array, cache) for array in outputs],
        )
        program = Program(language="onnx", main="model.onnx", files={}, datasets=[dataset])
        tank = tmp_path / "tank"
        row = shark_tank.write_model(tank, "net", ref("s/net"), program, mlir, "forward", cache)
        shark_tank.write_listing(tank, [row])
        return tank / "net_onnx"

    return write


def held(path):
    with np.load(path) as file:
        return {name: file[name].tolist() for name in file.files}


def test_a_model_is_written_as_sharks_readers_expect(write):
    folder = write([np.int64([1, 2]), np.float32(3)], [np.float32([[4, 5, 6]])])

    assert (folder / "net_onnx.mlir").read_bytes() == MLIR
    assert held(folder / "inputs.npz") == {"arr_0": [1, 2], "arr_1": 3}
    assert held(folder / "golden_out.npz") == {"arr_0": [4, 5, 6]}
    assert np.load(folder / "function_name.npy").tolist() == "forward"
    assert np.load(folder / "hash.npy").tolist() == hashlib.blake2b(MLIR).hexdigest()
    assert list(csv.reader((folder.parent / "all_models.csv").read_text().splitlines())) == [
        ["net", "torch", "onnx", "0.001", "0.0001", "default", "None", *["False"] * 3, "", ""]
    ]


@pytest.mark.parametrize(
    ("outputs", "stored"),
    [
        ([np.int8([[1], [2]]), np.int8([3])], {"arr_0": [[1], [2]], "arr_1": [3]}),
        ([np.int8([1, 2])], {"arr_0": 1, "arr_1": 2}),
        ([np.int8(1)], {"arr_0": 1}),
        ([np.int8([])], {"arr_0": []}),
    ],
)
def test_only_a_lone_output_with_rows_is_split(write, outputs, stored):
    assert held(write([], outputs) / "golden_out.npz") == stored


def test_bfloat16_keeps_its_bytes_and_its_name(write):
    values = np.array([1.5, -2], ml_dtypes.bfloat16)

    folder = write([values], [values])

    with np.load(folder / "inputs.npz") as file:
        assert file["arr_0"].tobytes() == values.tobytes()
    assert shark_tank.CaseFile.read(folder / "case.json").inputs[0].dtype == "bfloat16"


def test_no_two_cases_share_a_folder_even_where_case_is_ignored():
    ids = ["a/org/bert", "a/net", "b/Net", "c/a_net", "a/../up"]

    names = shark_tank.model_names([ref(id_) for id_ in ids])

    assert (names["a/org/bert"], names["b/Net"]) == ("org_bert", "b_Net")
    assert len({name.lower() for name in names.values()}) == len(ids)
    assert not any("/" in name or name.startswith(".") for name in names.values())
