import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.formats import arrays
from tank.formats.iree_run_flags import UnsupportedError, flags_in, parse_run_flags
from tank.system.errors import InputError

pytestmark = pytest.mark.fast


def parsed(*flags):
    return parse_run_flags([*flags, "--expected_output=f32=0"], "flags.txt")


@pytest.mark.parametrize(
    ("written", "dtype", "values"),
    [
        ("2x2xi32=[[1 2][3 4]]", "int32", [[1, 2], [3, 4]]),
        ('"2xf16=1.5, -2"', "float16", [1.5, -2]),
        ("3xui8=200", "uint8", [200] * 3),
        ("2xi1", "bool", [False, False]),
        ("si64=9007199254740993", "int64", 2**53 + 1),
        ("0x3xbf16", "bfloat16", []),
    ],
)
def test_numbers_are_read_as_iree_run_module_reads_them(cache, written, dtype, values):
    tensor = parsed(f"--input={written}").inputs[0].tensor(None, "flags.txt", cache)

    assert (tensor.dtype, arrays.load(tensor, cache).tolist()) == (dtype, values)


def test_too_few_numbers_are_refused(cache):
    with pytest.raises(InputError, match="one for each element"):
        parsed("--input=3xf32=1 2").inputs[0].tensor(None, "flags.txt", cache)


def test_each_output_has_the_threshold_of_its_dtype():
    outputs = [f"--expected_output=1x{name}=0" for name in ("f16", "bf16", "f64")]

    tolerance = parsed(*outputs, "--expected_f64_threshold=2e-9").tolerance({})

    assert [tolerance.for_output(k).atol for k in range(4)] == [1e-3, 1e-2, 2e-9, 1e-4]
    exact = parsed("--equality_mode=exact").tolerance({})
    assert (exact.rtol, exact.atol) == (0, 0)


@pytest.mark.parametrize("flag", ["--input=3.14", "--expected_output=(ignored)", "--module=a.vmfb"])
def test_what_no_engine_can_do_is_a_reason_to_skip(flag):
    with pytest.raises(UnsupportedError):
        parsed(flag)


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--input=2xf33=1", "no known type"),
        ("--input=99999x99999xf32", "past the limit"),
        ("--expected_f32_threshold=nan", "not a number"),
        ("--expected-output=1xf32=0", '"expected_output"'),
    ],
)
def test_a_mistyped_flag_is_refused_and_is_no_skip(flag, said):
    with pytest.raises(InputError, match=said) as refused:
        parsed(flag)

    assert not isinstance(refused.value, UnsupportedError)


PIECES = ["--input=", "--expected_output=", "--expected_rtol=", "--parameters=", "\n", "2x", "f32"]


@given(st.lists(st.sampled_from([*PIECES, *'=@"#1.e']), max_size=12))
def test_any_flag_file_gives_a_tolerance_or_a_message(pieces):
    with contextlib.suppress(InputError):
        flags = parse_run_flags(flags_in("".join(pieces), "flags.txt"), "flags.txt")
        assert flags.tolerance({}).atol >= 0
