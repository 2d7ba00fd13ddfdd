"""Keeps the cache within its size, dropping the least recently used first."""

import contextlib
import os
import time
from pathlib import Path

from tank.system.cache import Cache
from tank.system.files import remove

DEFAULT_SIZE = 20 * 10**9
_IN_USE_FOR = 3600  # Seconds. A blob this fresh may be about to be read by another run.
_ABANDONED_AFTER = 3 * 24 * 3600


def trim(cache: Cache, size: int) -> None:
    """An engine's entry can go at any time, since its reader makes a missing one again."""
    now = time.time()
    entries = [entry for part in ("engine", "blobs") for entry in _entries(cache.root / part)]
    excess = sum(bytes_ for _, bytes_, _ in entries) - size
    for used, bytes_, path in sorted(entries):
        if excess <= 0:
            break
        if now - used > _IN_USE_FOR or "blobs" not in Path(path).parts[-3:]:
            remove(Path(path))
            excess -= bytes_
    for left in (cache.root / "tmp").glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if now - left.stat().st_mtime > _ABANDONED_AFTER:
                remove(left)


def _entries(top: Path) -> list[tuple[float, int, str]]:
    found = []
    for folder in top.glob("*"):
        with contextlib.suppress(OSError), os.scandir(folder) as files:
            for file in files:
                with contextlib.suppress(FileNotFoundError):
                    found.append((file.stat().st_mtime, file.stat().st_size, file.path))
    return found
