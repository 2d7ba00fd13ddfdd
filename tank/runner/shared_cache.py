"""Shares the engine's cache between hosts, through a store."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from tank.system.errors import ShiptankError
from tank.system.stores.base import DamagedError, Store


class SharedCache:
    """A store that fails is dropped with a warning: a cache may slow a night, never block it."""

    def __init__(self, store: Store, folder: Path, warn: Callable[[str], None]) -> None:
        self._store: Store | None = store
        self._folder = folder
        self._warn = warn

    def fetch(self, key: str) -> None:
        if store := self._store:
            # A damaged entry is made again here, and then offered in its place.
            with self._disable_on_error(), contextlib.suppress(DamagedError):
                store.download(f"engine/{key}", self._folder / key[:2] / key)

    def offer(self, key: str) -> None:
        if store := self._store:
            with self._disable_on_error():
                store.put(f"engine/{key}", self._folder / key[:2] / key)

    @contextlib.contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            return
        except (ShiptankError, OSError) as error:
            self._store = None
            self._warn(f"going on without the shared cache: {error}")
