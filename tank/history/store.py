"""The history store.

attempts/<version>/<time>-<digest>.<verdict>.json   one immutable record per attempt
details/<version>/<the same name>                   its changes, checks and failures' logs
events/<time>.<kind>.json                           a stopped night, a publish, a hold, and so on
saved/<version>.json                                the files of a passed run, by digest
finished/<version>.json                             that run reached every destination
blobs/<digest>                                      those files
deliveries/<version>.json                           its state at each destination
abandoned/<version>.json                            it reached none, and was given up
withdrawn/<version>.json                            a rollback
holds/<channel>.json                                nothing may be published to that channel
told/<subject>.json                                 the webhook knows of this, until it is over
damaged/                                            records that `repair` has set aside
baseline.json                                       the run that others are compared with
"""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import TypeVar

from tank.history.details import Details
from tank.history.events import EventLog
from tank.history.records import Inputs, Record, kind_of_nights
from tank.model.lifecycle import State
from tank.model.plan import Channel, File, Plan
from tank.model.result import Lane
from tank.system.documents import DamagedFileError, Document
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
    tracks: tuple[Lane, ...] = ()  # Those that it has passed. Their results are among its files.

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
    at: datetime | None = None


class Deliveries(Document):
    """A saved run's state at each destination, by the destination's name."""

    at: dict[str, State] = {}
    notes: dict[str, str] = {}
    shown: bool = False  # Users may have seen some of it before it was abandoned.


class Hold(Document):
    reason: str
    since: datetime | None = None


class Told(Document):
    at: datetime


class Baseline(Document):
    version: str


class History:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.events = EventLog(store)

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
        return self._parse(Record, self.store.read(entry.key) or b"", entry.key)

    def details(self, entry: RecordName) -> Details:
        return self._read_if_present(Details, _details_key(entry.key)) or Details()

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
        return self._parse(SavedRun, held or b"", key)

    def save_track(self, version: str, track: Lane, files: Mapping[str, Path]) -> None:
        """Adds the results with which a saved run has passed a track. The first pass stays."""
        key = f"saved/{version}.json"
        kept = in_parallel(lambda named: self._keep(*named), files.items())

        def with_track(data: bytes | None) -> bytes | None:
            saved = self._parse(SavedRun, data or b"", key)
            if track in saved.tracks:
                return None
            others = (file for file in saved.files if file.path not in files)
            return saved.with_(files=(*others, *kept), tracks=(*saved.tracks, track)).encode()

        self.store.update(key, with_track)

    def read_saved(self, saved: SavedRun, path: str) -> bytes | None:
        """None if it is gone, as after a prune that was interrupted."""
        sha256 = next(file.sha256 for file in saved.files if file.path == path)
        return self.store.read(f"blobs/{sha256}")

    def saved_plan(self, saved: SavedRun) -> Plan | None:
        return Plan.parse_if_intact(self.read_saved(saved, "plan.json"), "a saved plan")

    def restore(self, saved: SavedRun, folder: Path) -> None:
        """Brings back each file that `folder` lacks, or has with other bytes."""

        def restore_file(file: File) -> None:
            path = folder / file.path
            if not path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"the saved run {saved.version} names {file.path}, outside it.")
            if not path.is_file() or sha256_file(path) != file.sha256:
                self.store.download(f"blobs/{file.sha256}", path, file.sha256)

        # The plan comes last, since a folder with a plan counts as a run.
        in_parallel(restore_file, [file for file in saved.files if file.path != "plan.json"])
        in_parallel(restore_file, [file for file in saved.files if file.path == "plan.json"])

    def finish(self, version: str) -> None:
        self._mark("finished", version)

    def abandon(self, version: str) -> None:
        self._mark("abandoned", version)

    def abandoned_at(self, version: str) -> datetime | None:
        mark = self._read_if_intact(FinishedRelease, f"abandoned/{version}.json")
        return mark.at if mark else None

    def finished_at(self, version: str) -> datetime | None:
        mark = self._read_if_intact(FinishedRelease, f"finished/{version}.json")
        return mark.at if mark else None

    def abandoned(self) -> list[str]:
        return self._versions("abandoned")

    def free_version(self, version: str) -> None:
        """Lets a new build take an abandoned version. The mark goes last."""
        self.forget([version])
        for folder in ("deliveries", "abandoned"):
            self.store.delete(f"{folder}/{version}.json")

    def deliveries(self, version: str) -> Deliveries | None:
        return self._read_if_intact(Deliveries, f"deliveries/{version}.json")

    def change_deliveries(self, version: str, change: Callable[[Deliveries], Deliveries]) -> None:
        key = f"deliveries/{version}.json"

        def changed(data: bytes | None) -> bytes:
            old = Deliveries.parse_if_intact(data, self.store.where(key))
            return change(old or Deliveries()).encode()

        self.store.update(key, changed)

    def hold_on(self, channel: Channel) -> Hold | None:
        """A hold whose file is damaged still holds."""
        key = f"holds/{channel}.json"
        if (data := self.store.read(key)) is None:
            return None
        return Hold.parse_if_intact(data, self.store.where(key)) or Hold(
            reason="its reason is lost"
        )

    def hold(self, channel: Channel, reason: str) -> None:
        hold = Hold(reason=reason, since=datetime.now(UTC))
        self.store.put(f"holds/{channel}.json", hold.encode())

    def lift_hold(self, channel: Channel) -> None:
        self.store.delete(f"holds/{channel}.json")

    def told(self) -> list[str]:
        return self._versions("told")

    def mark_told(self, subject: str) -> None:
        self.store.put(f"told/{subject}.json", Told(at=datetime.now(UTC)).encode())

    def forget_told(self, subject: str) -> None:
        self.store.delete(f"told/{subject}.json")

    def withdrawn(self) -> list[str]:
        return self._versions("withdrawn")

    def withdrawals(self) -> list[WithdrawnInputs]:
        """Those that can be read. `withdrawn` names them all."""
        keys = (f"withdrawn/{version}.json" for version in self.withdrawn())
        return list(filter(None, (self._read_if_intact(WithdrawnInputs, key) for key in keys)))

    def damaged(self, versions: Collection[str] | None = None) -> list[str]:
        """The keys of records that do not parse: all of them, or only those of `versions`."""
        kinds: dict[str, type[Document]] = {"baseline.json": Baseline}
        saved = self._versions("saved") if versions is None else versions
        kinds.update((f"saved/{version}.json", SavedRun) for version in saved)
        for entry in self.entries():
            if versions is None or entry.version in versions:
                kinds[entry.key] = Record
                kinds[_details_key(entry.key)] = Details

        def is_damaged(key: str) -> bool:
            data = self.store.read(key)
            return data is not None and not kinds[key].parse_if_intact(data, self.store.where(key))

        return [key for key, bad in zip(kinds, in_parallel(is_damaged, kinds), strict=True) if bad]

    def set_aside(self, key: str) -> None:
        self.store.copy(key, f"damaged/{key}")
        self.store.delete(key)

    def withdraw(self, withdrawal: WithdrawnInputs) -> None:
        self.store.put(f"withdrawn/{withdrawal.inputs.version}.json", withdrawal.encode())

    def baseline(self) -> str | None:
        baseline = self._read_if_present(Baseline, "baseline.json")
        return baseline.version if baseline else None

    def set_baseline(self, version: str) -> None:
        self.store.put("baseline.json", Baseline(version=version).encode())

    def forget(self, versions: Collection[str]) -> None:
        """Deletes saved runs, but for the files that others share. Records of attempts stay."""
        keys = (f"saved/{version}.json" for version in self._versions("saved"))
        runs = list(filter(None, (self._read_if_intact(SavedRun, key) for key in keys)))
        shared = {file.sha256 for run in runs if run.version not in versions for file in run.files}
        for run in runs:
            if run.version not in versions:
                continue
            own = {file.sha256 for file in run.files} - shared
            in_parallel(self.store.delete, [f"blobs/{sha256}" for sha256 in own])
            self.store.delete(f"saved/{run.version}.json")
        # Or `repair` would save a damaged one again, and bring its release back.
        for version in {*versions} - {run.version for run in runs}:
            self.store.delete(f"saved/{version}.json")

    def _read_if_present(self, kind: type[Kind], key: str) -> Kind | None:
        data = self.store.read(key)
        return None if data is None else self._parse(kind, data, key)

    def _read_if_intact(self, kind: type[Kind], key: str) -> Kind | None:
        return kind.parse_if_intact(self.store.read(key), self.store.where(key))

    def _parse(self, kind: type[Kind], data: bytes, key: str) -> Kind:
        try:
            return kind.parse(data, self.store.where(key))
        except DamagedFileError as error:
            remedy = "Restore it, or run `shiptank repair --yes`."
            raise DamagedFileError(error.fault, remedy) from error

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
