"""The history store.

attempts/<version>/<time>-<digest>.<verdict>.json   one immutable record per attempt
saved/<version>.json                                the files of a passed run, by digest
finished/<version>.json                             that run reached every destination
blobs/<digest>                                      those files
"""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from tank.history.records import Record
from tank.model.plan import File
from tank.system.documents import Document
from tank.system.errors import InputError
from tank.system.files import files_under, sha256_file
from tank.system.stores.base import ABSENT, ConflictError, Store


class SavedRun(Document):
    version: str
    identity: str  # The digest of its plan, which names the wheels.
    files: tuple[File, ...]


class Finished(Document):
    version: str
    at: datetime


class History:
    def __init__(self, store: Store) -> None:
        self.store = store

    def add(self, record: Record) -> None:
        """Judging the same evidence again is no new attempt."""
        folder = f"attempts/{record.inputs.version}"
        ending = f"{record.digest('recorded')[:12]}.{record.verdict}.json"
        if not max(self.store.list(folder), default="").endswith(ending):
            key = f"{folder}/{record.recorded:%Y%m%dT%H%M%S%f}-{ending}"
            self.store.put(key, record.model_dump_json().encode())

    def attempted(self) -> list[str]:
        return list(self.store.folders("attempts"))

    def passed_attempts(self) -> Iterator[Record]:
        """Newest first."""
        keys = (key for key in self.store.list("attempts") if key.endswith(".passed.json"))
        for key in sorted(keys, key=lambda key: PurePosixPath(key).name, reverse=True):
            yield Record.parse(self.store.read(key) or b"", self.store.where(key))

    def saved(self) -> list[str]:
        return self._versions("saved")

    def finished(self) -> list[str]:
        return self._versions("finished")

    def saved_run(self, version: str) -> SavedRun | None:
        key = f"saved/{version}.json"
        data = self.store.read(key)
        return None if data is None else SavedRun.parse(data, self.store.where(key))

    def save(self, version: str, identity: str, folder: Path) -> SavedRun:
        """Keeps a passed run, so that any machine can finish publishing these very bytes.

        Returns what is saved under `version`, which is another's run if that came first.
        """
        files = tuple(self._keep(name, path) for name, path in files_under(folder).items())
        ours, key = (
            SavedRun(version=version, identity=identity, files=files),
            f"saved/{version}.json",
        )
        held = self.store.update(key, lambda old: old or ours.encode())
        return SavedRun.parse(held or b"", self.store.where(key))

    def read_saved(self, saved: SavedRun, path: str) -> bytes:
        sha256 = next(file.sha256 for file in saved.files if file.path == path)
        return self.store.read(f"blobs/{sha256}") or b""

    def restore(self, saved: SavedRun, folder: Path) -> None:
        """Brings back each file that `folder` lacks, or has with other bytes."""
        for file in saved.files:
            path = folder / file.path
            if not path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"the saved run {saved.version} names {file.path}, outside it.")
            if not path.is_file() or sha256_file(path) != file.sha256:
                self.store.download(f"blobs/{file.sha256}", path, file.sha256)

    def finish(self, version: str) -> None:
        mark = Finished(version=version, at=datetime.now(UTC))
        with contextlib.suppress(ConflictError):
            self.store.put(f"finished/{version}.json", mark.encode(), if_match=ABSENT)

    def _keep(self, name: str, path: Path) -> File:
        sha256 = sha256_file(path)
        if not self.store.holds(f"blobs/{sha256}", sha256):
            self.store.put(f"blobs/{sha256}", path)
        return File(path=name, sha256=sha256, size=path.stat().st_size)

    def _versions(self, folder: str) -> list[str]:
        return [PurePosixPath(key).stem for key in self.store.list(folder) if key.endswith(".json")]
