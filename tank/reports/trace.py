"""Where a run's time went, in the Trace Event format that Perfetto opens."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tank.system.files import write_atomic
from tank.system.progress import Progress, Span, printable

TRACE = "trace.json"
_FORMAT = 1

Event = dict[str, Any]


def add_to_trace(run: Path, command: str, progress: Progress) -> None:
    """Each command that worked on the run is a process of the trace."""
    events: list[Event] = []
    process = 1
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        earlier = json.loads((run / TRACE).read_bytes())["traceEvents"]
        events, process = earlier, 1 + max(event["pid"] for event in earlier)
    for event in _events(f"shiptank {command}", progress.spans):
        events.append({**event, "pid": process})
    try:
        write_atomic(run / TRACE, json.dumps({"format": _FORMAT, "traceEvents": events}) + "\n")
    except OSError as error:
        progress.warn(f"cannot write {run / TRACE}: {error.strerror}")


def _events(command: str, spans: Sequence[Span]) -> Iterator[Event]:
    yield {"ph": "M", "name": "process_name", "args": {"name": command}}
    steps = [("steps", row) for row in _rows([span for span in spans if not span.lane])]
    cases = [("cases", row) for row in _rows([span for span in spans if span.lane])]
    for thread, (kind, row) in enumerate([*steps, *cases], start=1):
        yield {"ph": "M", "name": "thread_name", "tid": thread, "args": {"name": kind}}
        for span in row:
            yield {
                "ph": "X",
                "name": printable(span.name),
                "cat": span.lane or "step",
                "tid": thread,
                "ts": int(span.start * 1e6),
                "dur": int(span.seconds * 1e6),
            }


def _rows(spans: Sequence[Span]) -> list[list[Span]]:
    """Perfetto drops a span that partly overlaps another in its row."""
    rows: list[list[Span]] = []
    for span in sorted(spans, key=lambda span: span.start):
        for row in rows:
            if row[-1].start + row[-1].seconds <= span.start:
                row.append(span)
                break
        else:
            rows.append([span])
    return rows
