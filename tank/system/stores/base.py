"""What every store offers."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tank.system.errors import UnavailableError
from tank.system.files import replacing, sha256_file

ABSENT = "absent"
"""For `if_match`: write only if the key does not exist."""

_RACES = 50


class ConflictError(Exception):
    """A conditional write found that someone else had written first."""


@dataclass(frozen=True)
class Stat:
    size: int
    sha256: str | None  # None for a file that another tool put there.
    token: str  # For `if_match`. It changes when the content does.


class Store(ABC):
    """Keys are relative paths with forward slashes. A write is whole or absent."""

    address: str

    @abstractmethod
    def open(self, key: str) -> AbstractContextManager[IO[bytes]]:
        """Raises FileNotFoundError for a key that is not there."""

    @abstractmethod
    def stat(self, key: str) -> Stat | None: ...

    @abstractmethod
    def list(self, folder: str = "") -> Iterator[str]:
        """Every key below `folder`."""

    @abstractmethod
    def folders(self, folder: str) -> Iterator[str]:
        """The names of the folders directly in `folder`."""

    @abstractmethod
    def put(self, key: str, content: Path | bytes, *, if_match: str | None = None) -> None:
        """Raises ConflictError unless `if_match` is None, or the key's token, or rightly ABSENT."""

    @abstractmethod
    def copy(self, source: str, key: str) -> None: ...

    @abstractmethod
    def delete(self, key: str) -> None:
        """Does nothing for a key that is not there."""

    @abstractmethod
    def check_writable(self) -> None:
        """Raises unless a write would succeed. Leaves nothing behind."""

    def where(self, key: str) -> str:
        return f"{self.address}/{key}"

    def read(self, key: str) -> bytes | None:
        try:
            with self.open(key) as stream:
                return stream.read()
        except FileNotFoundError:
            return None

    def holds(self, key: str, sha256: str) -> bool:
        found = self.stat(key)
        return found is not None and found.sha256 == sha256

    def download(self, key: str, path: Path, sha256: str | None = None) -> None:
        with replacing(path) as partial:
            with self.open(key) as stream, partial.open("wb") as file:
                shutil.copyfileobj(stream, file, 2**20)
            if sha256 is not None and sha256_file(partial) != sha256:
                raise UnavailableError(
                    f"{self.where(key)} does not have the sha256 {sha256}. "
                    "Try again; if it stays so, restore the file."
                )

    def update(self, key: str, change: Callable[[bytes | None], bytes | None]) -> bytes | None:
        """Replaces the content by `change(content)`, losing no other writer's change.

        `change` may be called several times, and returns None to leave the key as it is.
        """
        for _ in range(_RACES):
            found = self.stat(key)
            old = self.read(key) if found else None
            new = change(old)
            if new is None or new == old:
                return old
            try:
                self.put(key, new, if_match=found.token if found else ABSENT)
            except ConflictError:
                continue
            return new
        raise UnavailableError(f"{self.where(key)} keeps changing under us. Try again later.")
