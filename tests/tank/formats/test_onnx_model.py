import contextlib
import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.formats.onnx_model import Port, read_signature
from tank.system.errors import InputError
from tests.support.cases import onnx_model

pytestmark = pytest.mark.fast


def heavy(values):
    branches = "then_branch = t () => (float[2] z) { z = Neg(a) }, "
    branches += "else_branch = e () => (float[2] z) { z = Abs(a) }"
    signature = "(bool c, float[N, 2] a, float[2] w) => (float[2] y)"
    model = onnx_model(signature, f"y = If <{branches}> (c)")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(values, "f"), "w"))
    inner = model.graph.node[0].attribute[0].g.initializer.add(name="v", data_location=1)
    inner.external_data.add(key="location", value="inner.bin")
    return model.SerializeToString()


def test_the_signature_is_read_without_the_weights(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(heavy(5 * 10**6))
    read_signature(path, "m.onnx")
    tracemalloc.start()
    signature = read_signature(path, "m.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert signature.inputs == (Port("c", "bool", ()), Port("a", "float32", ("N", 2)))
    assert signature.external_files == ("inner.bin",)
    assert peak < path.stat().st_size / 4


@given(st.integers(0, 9000), st.binary(max_size=4))
def test_a_damaged_model_is_bad_input_or_else_one_that_protobuf_reads(tmp_path_factory, end, tail):
    (path := tmp_path_factory.mktemp("onnx") / "m.onnx").write_bytes(heavy(2000)[:end] + tail)

    with contextlib.suppress(InputError):
        count = len(read_signature(path, "m.onnx").outputs)
        assert count == len(onnx.load(path, load_external_data=False).graph.output)


def test_an_element_type_of_a_later_onnx_is_refused_by_name(tmp_path):
    model = onnx_model("(float[2] a) => (float[2] y)", "y = Neg(a)")
    model.graph.input[0].type.tensor_type.elem_type = 99
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())

    with pytest.raises(InputError, match='"a" has the element type 99'):
        read_signature(path, "m.onnx")
