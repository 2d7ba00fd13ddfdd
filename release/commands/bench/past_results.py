"""Commits' results in the history store: benchmarks/<commit>.json, and the nightlies' records."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from release.commands.bench.results import Recorded, own_timing
from tank.formats.google_benchmark import Timing
from tank.history.store import History

_CLOCK_SKEW = timedelta(days=1)


def record(history: History, commit: str, timings: Iterable[Timing]) -> str:
    """Adds to what the commit has, so that each device's job can record its own. Returns where."""
    key, new = _key(commit), {timing.name: timing for timing in timings}

    def add(old: bytes | None) -> bytes:
        held = () if old is None else Recorded.parse(old, history.store.where(key)).timings
        merged = {timing.name: timing for timing in held} | new
        return Recorded(commit=commit, timings=tuple(merged[n] for n in sorted(merged))).encode()

    history.store.update(key, add)
    return history.store.where(key)


class PastResults:
    def __init__(self, history: History) -> None:
        self._store = history.store
        self._attempts = history.attempts()
        self._reached = datetime.max.replace(tzinfo=UTC)
        self._nightly: dict[str | None, dict[str, Timing]] = {}

    def of(self, commit: str, committed: datetime) -> dict[str, Timing]:
        data = self._store.read(key := _key(commit))
        recorded = () if data is None else Recorded.parse(data, self._store.where(key)).timings
        return self._of_nightly(commit, committed) | {timing.name: timing for timing in recorded}

    def _of_nightly(self, commit: str, committed: datetime) -> dict[str, Timing]:
        """Records are large, so those from before the commit was made stay unread."""
        while commit not in self._nightly and self._reached >= committed - _CLOCK_SKEW:
            if (attempt := next(self._attempts, None)) is None:
                break
            self._reached = attempt.recorded
            timings = [own_timing(r.case, r.lane, r.samples) for r in attempt.rows if r.samples]
            if timings:
                self._nightly.setdefault(attempt.inputs.commit, {t.name: t for t in timings})
        return self._nightly.get(commit, {})


def _key(commit: str) -> str:
    return f"benchmarks/{commit}.json"
