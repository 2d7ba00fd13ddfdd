"""Locks that are never waited for. The system frees one when its holder dies, so none is stale."""

import contextlib
from collections.abc import Iterator

import filelock

from tank.system.errors import UnavailableError


@contextlib.contextmanager
def lock_or_fail(lock: filelock.BaseFileLock, doing: str) -> Iterator[None]:
    """`doing` says what a holder of the lock is doing."""
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise UnavailableError(
            f"another shiptank is {doing}. Wait for it to end, then try again."
        ) from error
    with held:
        yield
