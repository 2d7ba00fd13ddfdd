"""Shares the engine's cache between hosts, through a store.

engine/<key>                    an import or a compile
used/<YYYYMMDD>/<name>.json     the keys that one lane took or added that day, for pruning
"""

import contextlib
import re
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from pathlib import Path

from tank.system.documents import Document
from tank.system.errors import ShiptankError
from tank.system.stores.base import DamagedError, Store
from tank.system.stores.transfers import in_parallel

_ENTRY = re.compile(r"engine/([0-9a-f]{64})")
_USE = re.compile(r"used/(\d{8})/[0-9a-f]{32}\.json")


class UsedEntries(Document):
    keys: tuple[str, ...]


class SharedCache:
    """A store that fails is dropped with a warning: a cache may slow a night, never block it."""

    def __init__(self, store: Store, folder: Path, warn: Callable[[str], None]) -> None:
        self._store: Store | None = store
        self._folder = folder
        self._warn = warn
        self._used: set[str] = set()

    def fetch(self, key: str) -> None:
        if store := self._store:
            # A damaged entry is made again here, and then offered in its place.
            with self._disable_on_error(), contextlib.suppress(DamagedError):
                store.download(f"engine/{key}", self._folder / key[:2] / key)
                self._used.add(key)

    def offer(self, key: str) -> None:
        if store := self._store:
            with self._disable_on_error():
                store.put(f"engine/{key}", self._folder / key[:2] / key)
                self._used.add(key)

    def record_use(self) -> None:
        """Stores keep no time of last use. A host that may only read records nothing."""
        if self._store and self._used:
            key = f"used/{datetime.now(UTC):%Y%m%d}/{uuid.uuid4().hex}.json"
            with contextlib.suppress(ShiptankError, OSError):
                self._store.put(key, UsedEntries(keys=tuple(sorted(self._used))).encode())

    @contextlib.contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            return
        except (ShiptankError, OSError) as error:
            self._store = None
            self._warn(f"going on without the shared cache: {error}")


def unused_since(store: Store, day: date) -> list[str]:
    """The keys of the entries that no host has used from `day` on, and of the older records."""
    recent, old = [], []
    for key in store.list("used"):
        if not (found := _USE.fullmatch(key)):
            continue
        if found[1] >= day.isoformat().replace("-", ""):
            recent.append(key)
        else:
            old.append(key)

    def read(key: str) -> tuple[str, ...]:
        record = UsedEntries.parse_if_intact(store.read(key), store.where(key))
        return record.keys if record else ()

    used = set().union(*in_parallel(read, recent))
    entries = filter(None, map(_ENTRY.fullmatch, store.list("engine")))
    return [*(entry[0] for entry in entries if entry[1] not in used), *old]
