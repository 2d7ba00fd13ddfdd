import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.sources.recipes import Recipe

pytestmark = pytest.mark.fast


def made(**recipe):
    return Recipe.model_validate(recipe).make(None, {}, "0/x", "input x")


@given(st.sampled_from(["int8", "uint8", "int32", "int64", "uint64"]), st.data())
def test_integers_stay_within_any_range_that_their_dtype_holds(dtype, data):
    bound = st.integers(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    low, high = sorted([data.draw(bound), data.draw(bound)])

    array = made(shape=[20], dtype=dtype, range=[low, high])

    assert array.dtype == dtype
    assert low <= int(array.min()) <= int(array.max()) <= high


def test_both_ends_of_a_range_are_included():
    assert set(made(shape=[99], dtype="int8", range=[-1, 1]).tolist()) == {-1, 0, 1}
    assert set(made(shape=[99], dtype="bool").tolist()) == {False, True}


def test_a_recipe_gives_the_same_values_in_every_year():
    assert made(shape=[4], dtype="int32", range=[0, 999]).tolist() == [40, 142, 589, 364]
