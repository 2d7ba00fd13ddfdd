import numpy as np
import onnx
import pytest

from tank.formats import arrays
from tank.model.case import Carried, Dataset, Program, Tensor
from tank.sources import SOURCES, fetch_case, list_cases
from tank.sources.originals import held_to
from tank.system.errors import InputError
from tests.support.cases import onnx_model

SIGNATURE = "(float[N, 4] x) => (float[N, 4] y)"
FP32 = '[models.fp32]\npath = "square.onnx"\ndims = { N = 3 }\ninputs = [{ range = [2, 3] }]\n'
OTHER = '[models.other]\npath = "negate.onnx"\n'


@pytest.fixture
def case(tmp_path, cache):
    models = {
        "square": onnx_model(
            SIGNATURE, "third = Constant<value_float = 0.3>() s = Mul(x, x) y = Add(s, third)"
        ),
        "negate": onnx_model(SIGNATURE, "y = Neg(x)"),
        "best": onnx_model("(float[N, 4] x) => (int64[N, 1] y)", "y = ArgMax<axis = 1>(x)"),
    }
    for name, model in models.items():
        onnx.save(model, tmp_path / f"{name}.onnx")
    (tmp_path / "kernel.mlir").write_text("module {}")
    np.save(tmp_path / "y.npy", np.float32([1]))
    (tmp_path / "zoo.toml").write_text(FP32)

    def case(text, **more):
        (tmp_path / "mine.toml").write_text(text)
        parse = SOURCES.load("models").settings.parse
        suites = {
            "mine": parse({"kind": "models", "file": "mine.toml", **more}, "shiptank.toml"),
            "zoo": parse({"kind": "models", "file": "zoo.toml"}, "shiptank.toml"),
        }
        return list_cases(suites, tmp_path, cache, only=["mine"])[0]

    return case


def values(dataset, cache):
    return [arrays.load(tensor, cache) for tensor in dataset.tensors()]


@pytest.mark.parametrize("file", ["negate.onnx", "kernel.mlir"])
def test_a_case_takes_the_inputs_and_outputs_of_its_reference(case, fetched, cache, file):
    program = fetched(case(f'[models.other]\npath = "{file}"\nreference = "zoo/fp32"'))

    x, y = values(*program.datasets, cache)
    assert x.shape == (3, 4)
    assert np.allclose(y, x * x + 0.3)
    assert b"Mul" not in cache.blob(program.files[program.main]).read_bytes()


def test_a_suite_is_held_to_the_cases_of_the_same_names(case):
    assert case('[models.fp32]\npath = "negate.onnx"', reference="zoo").original.id == "zoo/fp32"


def test_a_changed_reference_is_another_case_and_its_files_travel(case, tmp_path):
    before = case(OTHER + 'reference = "zoo/fp32"')
    (tmp_path / "zoo.toml").write_text(FP32 + "seed = 1")

    assert case(OTHER + 'reference = "zoo/fp32"').fingerprint != before.fingerprint
    assert sorted(before.local_files.values()) == ["negate.onnx", "square.onnx"]


def test_noise_gets_the_same_model_in_float64(case, fetched, cache):
    for text in (FP32 + "noise = 2", OTHER + 'reference = "zoo/fp32"\nnoise = 2'):
        x, y, precise = values(*fetched(case(text)).datasets, cache)

        wide = x.astype(np.float64)
        assert precise.tolist() == (wide * wide + float(np.float32(0.3))).tolist()
        assert precise.tolist() != y.tolist()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (OTHER + 'reference = "zoo/fp23"', 'mine/other has the reference.*Did you mean "zoo/fp32"'),
        (OTHER + 'reference = "mine/other"', "mine/other has .* a reference itself"),
        (
            OTHER + 'reference = "zoo/fp32"\ninputs = [{ shape = [1, 4] }]',
            "inputs differ from those of its reference, zoo/fp32",
        ),
        (FP32.replace("square", "best") + 'reference = "zoo/fp32"', r"outputs are int64\[3, 1\]"),
        (FP32 + "top-k = 4", r"mine/fp32: `top-k = 4` cannot fail on output 0.*float32\[3, 4\]"),
        (FP32 + "per-output.1.cosine = 0.9", "names output 1, and the last is 0"),
        (FP32.replace("square", "best") + "cosine = 0.9", "`cosine` is for floats"),
        (FP32.replace("square", "best") + "per-output.0.top-k = 1", "`top-k` cannot apply"),
        ('[models.k]\npath = "kernel.mlir"\noutputs = "y.npy"\nnoise = 2', "mine/k: `noise` needs"),
    ],
)
def test_a_rule_or_reference_that_cannot_apply_is_the_settings_fault(
    case, cache, tmp_path, text, said
):
    with pytest.raises(InputError, match=said):
        fetch_case(case(text), cache, root=tmp_path)


def test_carried_inputs_are_the_same_if_they_come_from_the_same_output():
    def program(state, carried):
        start, carried_state = (Tensor(dtype="float32", shape=(1,), sha256=s) for s in ("x", state))
        first = Dataset(inputs=(start,), outputs=(carried_state,))
        second = Dataset(inputs=(carried_state,), outputs=(carried_state,), carried=carried)
        return Program(language="onnx", main="m", files={}, datasets=(first, second))

    link = (Carried(input=0, call=0, output=0),)
    held = held_to(program("int8", link), program("fp32", link), "zoo/fp32")

    assert [data.outputs[0].sha256 for data in held.datasets] == ["fp32", "fp32"]
    with pytest.raises(InputError, match="inputs differ"):
        held_to(program("int8", ()), program("fp32", ()), "zoo/fp32")
