"""A download in progress: what is there so far, what it is a part of, and how far it has got."""

import contextlib
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tank.system.documents import Document
from tank.system.errors import InputError
from tank.system.progress import Progress

WORTH_TELLING = 50 * 10**6


class _Origin(Document):
    validator: str  # It changes when the origin's bytes do.


@dataclass(frozen=True)
class Partial:
    path: Path
    shown: str

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    @property
    def validator(self) -> str | None:
        """None if there is nothing to go on from."""
        with contextlib.suppress(FileNotFoundError, InputError):
            return _Origin.read(self._note).validator if self.size else None
        return None

    def start_over(self, validator: str | None = None) -> None:
        self.path.write_bytes(b"")
        self.finish()
        if validator:
            _Origin(validator=validator).write(self._note)

    def append(self, chunks: Iterable[bytes], total: int | None) -> None:
        done, told = self.size, time.monotonic()
        interval = 3 if sys.stderr.isatty() else 30
        large = (total or 0) >= WORTH_TELLING
        if large:
            self._tell(done, total)
        with self.path.open("ab") as file:
            for chunk in chunks:
                done += file.write(chunk)
                if time.monotonic() - told > interval or (large and done == total):
                    told = time.monotonic()
                    self._tell(done, total)

    def finish(self) -> None:
        self._note.unlink(missing_ok=True)

    @property
    def _note(self) -> Path:
        return self.path.with_name(f"{self.path.name}.origin.json")

    def _tell(self, done: int, total: int | None) -> None:
        of = f" of {total / 1e6:,.0f}" if total else ""
        Progress().say(f"  download {self.shown}: {done / 1e6:,.0f}{of} MB")
