"""Reading the history's files, of which any may be absent or damaged."""

from pathlib import PurePosixPath
from typing import TypeVar

from tank.system.documents import DamagedFileError, Document
from tank.system.stores.base import Store

Kind = TypeVar("Kind", bound=Document)


class HistoryFiles:
    def __init__(self, store: Store) -> None:
        self.store = store

    def _versions(self, folder: str) -> list[str]:
        return [PurePosixPath(key).stem for key in self.store.list(folder) if key.endswith(".json")]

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
