"""Each case's status and latency over a stretch of nights, split so that a page loads little."""

from collections.abc import Sequence

from tank.history.summaries import Latencies, RecordSummary

BUCKETS = 16


def bucket_of(case: str) -> int:
    """The page works this out too, in data.js."""
    return sum(case.encode()) % BUCKETS


def series_data(
    nights: Sequence[tuple[RecordSummary, Latencies]],
) -> list[dict[str, dict[str, object]]]:
    """By bucket, case and lane: a mark for each night, and the latencies if there are any."""
    cases = sorted({case for summary, _ in nights for case in summary.positions})
    by_case: dict[str, dict[str, object]] = {case: {} for case in cases}
    unmeasured = [None] * len(cases)
    for lane in sorted({lane for summary, _ in nights for lane in summary.marks}):
        marks = zip(*(summary.marks_for(lane, cases) for summary, _ in nights), strict=True)
        columns = (summary.reordered(of.get(lane), cases) or unmeasured for summary, of in nights)
        for case, line, times in zip(cases, marks, zip(*columns, strict=True), strict=True):
            if (joined := "".join(line)).strip():
                by_case[case][lane] = [joined, times if any(times) else None]
    buckets: list[dict[str, dict[str, object]]] = [{} for _ in range(BUCKETS)]
    for case, lanes in by_case.items():
        buckets[bucket_of(case)][case] = lanes
    return buckets
