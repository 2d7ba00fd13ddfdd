import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.worker import tensors
from tank.worker.context import EngineError
from tank.worker.flags import merge_flags

pytestmark = pytest.mark.fast


@given(st.lists(st.integers(-8, 7), max_size=9))
def test_narrow_integers_are_packed_for_a_device_and_come_back(values):
    packed = tensors.to_device_bytes(np.array(values, ml_dtypes.int4))

    assert len(packed) == (len(values) + 1) // 2
    assert tensors.from_device_bytes(packed, "int4", [len(values)]).tolist() == values


def test_a_transposed_big_endian_output_keeps_its_values(tmp_path):
    array = np.arange(6, dtype=">f4").reshape(2, 3).T

    assert tensors.read(tensors.write(array, tmp_path / "out")).tolist() == array.tolist()


@pytest.mark.parametrize("value", [None, "text", {"y": 1}])
def test_an_output_that_is_not_numbers_is_refused(tmp_path, value):
    with pytest.raises(EngineError, match="must return arrays of numbers"):
        tensors.write(value, tmp_path / "out")


def test_a_later_flag_replaces_an_earlier_one_under_either_spelling():
    merged = merge_flags(["--a=1", "--iree-rocm-target=gfx942"], ["--iree-hip-target=gfx90a"])

    assert merged == ["--a=1", "--iree-hip-target=gfx90a"]
