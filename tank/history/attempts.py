"""The history's record of each time that a run was judged."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from tank.history.details import Details
from tank.history.history_files import HistoryFiles
from tank.history.records import Record, kind_of_nights

_ATTEMPT = re.compile(r"attempts/([^/]+)/(\d{8}T\d{6})(\d{6})-[0-9a-f]+\.(\w+)\.json")


@dataclass(frozen=True, order=True)
class RecordName:
    """The parts of a record's key, by which it is found without being read."""

    recorded: datetime
    key: str
    version: str
    verdict: str


class Attempts(HistoryFiles):
    def add(self, record: Record, details: Details | None = None) -> None:
        """Judging the same evidence again is no new attempt."""
        folder = f"attempts/{record.inputs.version}"
        ending = f"{record.digest('recorded')[:12]}.{record.verdict}.json"
        if not max(self.store.list(folder), default="").endswith(ending):
            key = f"{folder}/{record.recorded:%Y%m%dT%H%M%S%f}-{ending}"
            if details:  # First, so that whoever sees the record finds them.
                self.store.put(details_key(key), details.encode())
            self.store.put(key, record.model_dump_json().encode())

    def attempted(self) -> list[str]:
        return list(self.store.folders("attempts"))

    def entries(self) -> list[RecordName]:
        """Oldest first."""
        entries = []
        for key in self.store.list("attempts"):
            if found := _ATTEMPT.fullmatch(key):
                version, time, microseconds, verdict = found.groups()
                recorded = datetime.fromisoformat(f"{time}.{microseconds}Z")
                entries.append(RecordName(recorded, key, version, verdict))
        return sorted(entries)

    def read(self, entry: RecordName) -> Record:
        return self._parse(Record, self.store.read(entry.key) or b"", entry.key)

    def details(self, entry: RecordName) -> Details:
        return self._read_if_present(Details, details_key(entry.key)) or Details()

    def attempts(self, verdict: str = "", version: str = "") -> Iterator[Record]:
        """Newest first: all of them, or those with this verdict and version."""
        for entry in reversed(self.entries()):
            if verdict in ("", entry.verdict) and version in ("", entry.version):
                yield self.read(entry)

    def last_night(self) -> tuple[Record, datetime] | None:
        """Its last attempt that can be read, and the time of its first."""
        runs: dict[str, list[RecordName]] = {}
        for entry in self.entries():
            runs.setdefault(entry.version, []).append(entry)
        kind = kind_of_nights(runs)
        for attempts in reversed(runs.values()):
            for entry in reversed(attempts):
                record = self._read_if_intact(Record, entry.key)
                if record and record.kind is kind:
                    return record, attempts[0].recorded
        return None


def details_key(attempt: str) -> str:
    return f"details/{attempt.removeprefix('attempts/')}"
