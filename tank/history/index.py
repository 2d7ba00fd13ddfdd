"""Quick answers about earlier nights, from a local index of the history's records.

A record enters the index when a question first needs it, so a fresh CI runner that asks about
yesterday reads one record, however long the history is.
"""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from tank.history.database import Database
from tank.history.records import Record
from tank.history.store import History, RecordName
from tank.history.summaries import LEGEND, Latencies, RecordSummary, first_failure, positions_of
from tank.system.files import sha256_json

INDEX_FILE = "history.sqlite"


class HistoryIndex:
    """Runs are in the order of their first attempts, so trying an old one again moves nothing."""

    def __init__(self, history: History, path: Path) -> None:
        self.history = history
        self.runs: dict[str, list[RecordName]] = {}  # By version. All are oldest first.
        self._database = Database(path, sha256_json([history.store.address, LEGEND]))
        self._summaries: dict[str, RecordSummary] = {}
        self._positions: dict[str, dict[str, int]] = {}  # Most nights share one list of cases.
        self._last_read: tuple[RecordName, Record] | None = None

    def __enter__(self) -> Self:
        self.sync()
        return self

    def __exit__(self, *error: object) -> None:
        self._database.close()

    def sync(self) -> None:
        entries = self.history.entries()
        self.runs = {}
        for entry in entries:
            self.runs.setdefault(entry.version, []).append(entry)
        self._database.run(lambda database: _keep_only(database, {e.key for e in entries}))

    def versions(self) -> list[str]:
        """Oldest first."""
        return list(self.runs)

    def record(self, version: str) -> Record | None:
        """The run's last attempt."""
        return self.read(self.runs[version][-1]) if version in self.runs else None

    def latest(self, lane: str | None = None) -> Record | None:
        """The last attempt of the last run; with a lane, the last that has results on it."""
        for entry in self._newest_first(self.versions()):
            if lane is None or self.summary(entry).has_results(lane):
                return self.read(entry)
        return None

    def previous(self, lane: str, before: Record | None = None, *, version: str) -> Record | None:
        """Yesterday: the last attempt with results on the lane, of a run before `version`."""
        for entry in self._newest_first(self._before(version)):
            is_earlier = before is None or entry.recorded < before.recorded
            if is_earlier and self.summary(entry).has_results(lane):
                return self.read(entry)
        return None

    def failing_since(self, lane: str, case: str, version: str) -> str | None:
        """The first of the unbroken failures that end at `version`. None if it did not fail."""
        if version not in self.runs:
            return None
        versions = reversed([*self._before(version), version])
        return first_failure(lane, case, ((v, self.summary(self.runs[v][-1])) for v in versions))

    def recent(self, most: int, until: str | None = None) -> list[RecordSummary]:
        """The last attempts of the last runs, up to the run `until` if the history has it."""
        versions = self.versions()
        if until in self.runs:
            versions = versions[: versions.index(until) + 1]
        return [self.summary(self.runs[version][-1]) for version in versions[-most:]]

    def read(self, entry: RecordName) -> Record:
        if self._last_read is None or self._last_read[0] != entry:
            self._last_read = entry, self.history.read(entry)
        return self._last_read[1]

    def summary(self, entry: RecordName) -> RecordSummary:
        def load(database: sqlite3.Connection) -> RecordSummary:
            self._ensure_indexed(database, entry)
            query = "SELECT cases, marks FROM sheets WHERE attempt = ?"
            cases, marks = _one(database, query, entry.key)
            if cases not in self._positions:
                (names,) = _one(database, "SELECT names FROM case_lists WHERE digest = ?", cases)
                self._positions[cases] = positions_of(json.loads(names))
            return RecordSummary(self._positions[cases], json.loads(marks))

        if entry.key not in self._summaries:
            self._summaries[entry.key] = self._database.run(load)
        return self._summaries[entry.key]

    def latencies(self, entry: RecordName) -> Latencies:
        def load(database: sqlite3.Connection) -> Latencies:
            self._ensure_indexed(database, entry)
            (lanes,) = _one(database, "SELECT lanes FROM latencies WHERE attempt = ?", entry.key)
            return dict(json.loads(lanes))

        return self._database.run(load)

    def _before(self, version: str) -> list[str]:
        versions = self.versions()
        return versions[: versions.index(version)] if version in self.runs else versions

    def _newest_first(self, versions: list[str]) -> Iterator[RecordName]:
        return (entry for version in reversed(versions) for entry in reversed(self.runs[version]))

    def _ensure_indexed(self, database: sqlite3.Connection, entry: RecordName) -> None:
        if database.execute("SELECT 1 FROM sheets WHERE attempt = ?", [entry.key]).fetchall():
            return
        rows = self.read(entry).rows
        summary = RecordSummary.of(rows)
        names = list(summary.positions)
        cases = sha256_json(names)
        latencies = json.dumps(summary.latencies(rows))
        insert = database.execute
        insert("INSERT OR IGNORE INTO case_lists VALUES (?, ?)", [cases, json.dumps(names)])
        insert(
            "REPLACE INTO sheets VALUES (?, ?, ?)", [entry.key, cases, json.dumps(summary.marks)]
        )
        insert("REPLACE INTO latencies VALUES (?, ?)", [entry.key, latencies])


def _one(database: sqlite3.Connection, query: str, key: str) -> tuple[str, ...]:
    (row,) = database.execute(query, [key]).fetchall()
    return tuple(row)


def _keep_only(database: sqlite3.Connection, keys: set[str]) -> None:
    gone = [row for row in database.execute("SELECT attempt FROM sheets") if row[0] not in keys]
    if gone:
        database.executemany("DELETE FROM sheets WHERE attempt = ?", gone)
        database.executemany("DELETE FROM latencies WHERE attempt = ?", gone)
