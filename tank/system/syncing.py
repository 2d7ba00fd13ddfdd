"""Makes files and their names survive a power cut."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

_batch: ContextVar[set[Path] | None] = ContextVar("folders to sync", default=None)


def sync_file(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot sync a folder.
            raise
    finally:
        os.close(handle)


def sync_folder(folder: Path) -> None:
    """A file's name is in its folder, which is synced apart from the file."""
    if (batch := _batch.get()) is not None:
        batch.add(folder)
        return
    with contextlib.suppress(FileNotFoundError, PermissionError):
        sync_file(folder)


def make_synced_folder(folder: Path) -> None:
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing:
        sync_folder(each.parent)


@contextlib.contextmanager
def syncing_folders_once() -> Iterator[Callable[[], object]]:
    """Gives a function that threads call to put off syncing folders until the block ends."""
    folders: set[Path] = set()
    try:
        yield lambda: _batch.set(folders)
    finally:
        for folder in folders:
            sync_folder(folder)
