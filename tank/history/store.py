"""The history store.

attempts/<version>/<time>-<digest>.<verdict>.json   one immutable record per attempt
details/<version>/<the same name>                   its changes, checks and failures' logs
saved/<version>.json                                the files of a passed run, by digest
finished/<version>.json                             that run reached every destination
blobs/<digest>                                      those files
abandoned/<version>.json                            another publisher took the version first
withdrawn/<version>.json                            a rollback
baseline.json                                       the run that others are compared with
"""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import TypeVar

from tank.history.details import Details
from tank.history.records import Inputs, Record
from tank.model.plan import File, Plan
from tank.system.documents import Document
from tank.system.errors import InputError
from tank.system.files import sha256_file
from tank.system.stores.base import ABSENT, ConflictError, Store
from tank.system.stores.transfers import in_parallel, send

Kind = TypeVar("Kind", bound=Document)

_ATTEMPT = re.compile(r"attempts/([^/]+)/(\d{8}T\d{6})(\d{6})-[0-9a-f]+\.(\w+)\.json")


@dataclass(frozen=True, order=True)
class RecordName:
    """The parts of a record's key, by which it is found without being read."""

    recorded: datetime
    key: str
    version: str
    verdict: str


class SavedRun(Document):
    version: str
    identity: str  # The digest of its plan, which names the wheels.
    files: tuple[File, ...]

    def evidence(self) -> "SavedRun":
        """The part that the gate judges."""
        return self.with_(files=tuple(f for f in self.files if not f.path.startswith("release/")))

    def release(self) -> "SavedRun":
        return self.with_(files=tuple(f for f in self.files if f.path.startswith("release/")))


class FinishedRelease(Document):
    version: str
    at: datetime


class WithdrawnInputs(Document):
    inputs: Inputs  # They are barred from going out again.
    to: str
    reason: str
    done: bool = False


class Baseline(Document):
    version: str


class History:
    def __init__(self, store: Store) -> None:
        self.store = store

    def add(self, record: Record, details: Details | None = None) -> None:
        """Judging the same evidence again is no new attempt."""
        folder = f"attempts/{record.inputs.version}"
        ending = f"{record.digest('recorded')[:12]}.{record.verdict}.json"
        if not max(self.store.list(folder), default="").endswith(ending):
            key = f"{folder}/{record.recorded:%Y%m%dT%H%M%S%f}-{ending}"
            if details:  # First, so that whoever sees the record finds them.
                self.store.put(_details_key(key), details.encode())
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
        return Record.parse(self.store.read(entry.key) or b"", self.store.where(entry.key))

    def details(self, entry: RecordName) -> Details:
        return self._read_if_present(Details, _details_key(entry.key)) or Details()

    def attempts(self, verdict: str = "") -> Iterator[Record]:
        """Newest first: all of them, or those with this verdict."""
        return (self.read(e) for e in reversed(self.entries()) if verdict in ("", e.verdict))

    def saved(self) -> list[str]:
        abandoned = self._versions("abandoned")
        return [version for version in self._versions("saved") if version not in abandoned]

    def finished(self) -> list[str]:
        return self._versions("finished")

    def saved_run(self, version: str) -> SavedRun | None:
        return self._read_if_present(SavedRun, f"saved/{version}.json")

    def save(self, version: str, identity: str, files: Mapping[str, Path]) -> SavedRun:
        """Keeps a passed run, so that any machine can finish publishing these very bytes.

        Returns what is saved under `version`, which is another's run if that came first.
        """
        kept = tuple(in_parallel(lambda named: self._keep(*named), files.items()))
        ours = SavedRun(version=version, identity=identity, files=kept)
        key = f"saved/{version}.json"
        held = self.store.update(key, lambda old: old or ours.encode())
        return SavedRun.parse(held or b"", self.store.where(key))

    def read_saved(self, saved: SavedRun, path: str) -> bytes | None:
        """None if it is gone, as after a prune that was interrupted."""
        sha256 = next(file.sha256 for file in saved.files if file.path == path)
        return self.store.read(f"blobs/{sha256}")

    def saved_plan(self, saved: SavedRun) -> Plan | None:
        data = self.read_saved(saved, "plan.json")
        where = f"the plan of {saved.version} in {self.store.address}"
        return None if data is None else Plan.parse(data, where)

    def restore(self, saved: SavedRun, folder: Path) -> None:
        """Brings back each file that `folder` lacks, or has with other bytes."""

        def restore_file(file: File) -> None:
            path = folder / file.path
            if not path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"the saved run {saved.version} names {file.path}, outside it.")
            if not path.is_file() or sha256_file(path) != file.sha256:
                self.store.download(f"blobs/{file.sha256}", path, file.sha256)

        in_parallel(restore_file, saved.files)

    def finish(self, version: str) -> None:
        self._mark("finished", version)

    def abandon(self, version: str) -> None:
        self._mark("abandoned", version)

    def withdrawals(self) -> list[WithdrawnInputs]:
        keys = (f"withdrawn/{version}.json" for version in self._versions("withdrawn"))
        return [WithdrawnInputs.parse(self.store.read(k) or b"", self.store.where(k)) for k in keys]

    def withdraw(self, withdrawal: WithdrawnInputs) -> None:
        self.store.put(f"withdrawn/{withdrawal.inputs.version}.json", withdrawal.encode())

    def baseline(self) -> str | None:
        baseline = self._read_if_present(Baseline, "baseline.json")
        return baseline.version if baseline else None

    def set_baseline(self, version: str) -> None:
        self.store.put("baseline.json", Baseline(version=version).encode())

    def forget(self, versions: Collection[str]) -> None:
        """Deletes saved runs, but for the files that others share. Records of attempts stay."""
        runs = list(filter(None, map(self.saved_run, self._versions("saved"))))
        shared = {file.sha256 for run in runs if run.version not in versions for file in run.files}
        for run in runs:
            if run.version not in versions:
                continue
            for sha256 in {file.sha256 for file in run.files} - shared:
                self.store.delete(f"blobs/{sha256}")
            self.store.delete(f"saved/{run.version}.json")

    def _read_if_present(self, kind: type[Kind], key: str) -> Kind | None:
        data = self.store.read(key)
        return None if data is None else kind.parse(data, self.store.where(key))

    def _mark(self, folder: str, version: str) -> None:
        mark = FinishedRelease(version=version, at=datetime.now(UTC))
        with contextlib.suppress(ConflictError):
            self.store.put(f"{folder}/{version}.json", mark.encode(), if_match=ABSENT)

    def _keep(self, name: str, path: Path) -> File:
        sha256 = sha256_file(path)
        send(self.store, f"blobs/{sha256}", path, sha256)
        return File(path=name, sha256=sha256, size=path.stat().st_size)

    def _versions(self, folder: str) -> list[str]:
        return [PurePosixPath(key).stem for key in self.store.list(folder) if key.endswith(".json")]


def _details_key(attempt: str) -> str:
    return f"details/{attempt.removeprefix('attempts/')}"
