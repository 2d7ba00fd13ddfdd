import statistics
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.formats.google_benchmark import MILLISECONDS, GoogleBenchmark
from tests.support.benchmark_files import rows

REAL = Path(__file__).parents[4] / "shared/data/gbench"


def timings(benchmarks):
    return {t.name: t for t in GoogleBenchmark(benchmarks=benchmarks).timings()}


@given(
    st.lists(st.floats(1e-3, 1e9), min_size=1, max_size=9), st.sampled_from(sorted(MILLISECONDS))
)
def test_repetitions_without_aggregates_are_folded_in_milliseconds(times, unit):
    found = timings([{"name": "a", "real_time": time, "time_unit": unit} for time in times])["a"]

    scale = {"ns": 1e6, "us": 1e3, "ms": 1, "s": 1e-3}[unit]
    assert found.mean * scale == pytest.approx(sum(times) / len(times))
    assert found.median * scale == pytest.approx(statistics.median(times))


@pytest.mark.parametrize("dropped", [(), ("run_type", "aggregate_name")], ids=["new", "old"])
@pytest.mark.parametrize("start", [0, 3], ids=["all rows", "aggregates only"])
def test_aggregates_are_no_benchmarks_but_reduce_mean_is_one(dropped, start):
    given_ = [*rows("add", 2)[start:], *rows("sum_mean", 4)[start:]]
    given_ += [{"name": n, "run_type": "iteration", "real_time": 3e6} for n in ("r", "r_mean")]

    found = timings([{k: v for k, v in row.items() if k not in dropped} for row in given_])

    assert {n: t.mean for n, t in found.items()} == {"add": 2, "sum_mean": 4, "r": 3, "r_mean": 3}
    assert found["add"].stddev == 0.02


def test_an_error_is_no_time_and_complexity_rows_are_no_benchmarks():
    found = timings(
        [
            {"name": "a", "real_time": 0, "error_occurred": True, "error_message": "no device"},
            {"name": "b", "real_time": 0, "skipped": True},
            {"name": "c_BigO", "run_type": "aggregate", "aggregate_name": "BigO"},
            {"name": "c_RMS", "rms": 0.1},
        ]
    )

    assert [(t.name, t.mean, t.error) for t in found.values()] == [("a", None, "no device")]


@pytest.mark.parametrize("time", [None, -1, float("nan"), float("inf")])
def test_a_time_that_is_none_is_refused(time):
    with pytest.raises(ValueError, match=r'"a" has .*real_time'):
        timings([{"name": "a", "real_time": time}])


@pytest.mark.skipif(not REAL.exists(), reason="the public samples are not beside this checkout")
def test_real_files():
    def read(name):
        return GoogleBenchmark.model_validate_json((REAL / name).read_bytes()).timings()

    copies = read("NUMA_Memcpy_HostToGPU-0-0.json")

    assert len(copies) == 26
    assert (copies[0].mean, copies[-1].median) == pytest.approx((0.0138437757, 312.82444298))
    assert [t.name for t in read("googlecpp_output.json")] == ["fib_10", "fib_20"]
    with pytest.raises(ValueError, match="neither a repetition nor a mean"):
        read("missing.json")
