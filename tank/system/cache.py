"""The user's cache: files by digest, and folders that are made once."""

import contextlib
import fcntl
import os
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
import platformdirs

from tank.system.files import (
    copy_atomic,
    remove,
    replacing,
    sha256_bytes,
    sha256_file,
    write_atomic,
)

DEFAULT_SIZE = 20 * 10**9
_IN_USE_FOR = 3600  # Seconds. A blob this fresh may be about to be read by another run.
_ABANDONED_AFTER = 3 * 24 * 3600


@dataclass(frozen=True)
class Cache:
    """Anything in it can be made again, so it is always safe to delete between runs."""

    root: Path

    @staticmethod
    def default() -> "Cache":
        named = os.environ.get("SHIPTANK_CACHE_DIR")
        if not named and os.environ.get("CACHE_DIR"):  # e2eshark's, which other tools may share.
            named = f"{os.environ['CACHE_DIR']}/shiptank"
        root = Path(named).expanduser() if named else platformdirs.user_cache_path("shiptank")
        return Cache(root.absolute() / "v1")

    def blob(self, sha256: str) -> Path:
        return self.root / "blobs" / sha256[:2] / sha256

    def has(self, sha256: str) -> bool:
        """Asking counts as using, which keeps a blob from being trimmed for a while."""
        try:
            os.utime(self.blob(sha256))
        except PermissionError:
            return self.blob(sha256).is_file()
        except OSError:
            return False
        return True

    def add_bytes(self, data: bytes) -> str:
        sha256 = sha256_bytes(data)
        if not self.has(sha256):
            write_atomic(self.blob(sha256), data)
        return sha256

    def add_file(self, path: Path) -> str:
        """Copies the file in. The digest is of the copy, which nobody else can change."""
        with self.scratch() as scratch:
            copy_atomic(path, scratch / "copy")
            return self.move_in(scratch / "copy")

    def move_in(self, path: Path) -> str:
        """Takes over a file that was written in `scratch`."""
        sha256 = sha256_file(path)
        if not self.has(sha256):
            self.blob(sha256).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.blob(sha256))
        return sha256

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the cache's own disk, so that links and moves are free."""
        (self.root / "tmp").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root / "tmp", ignore_cleanup_errors=True) as tmp:
            yield Path(tmp)

    def lock(self, name: str) -> filelock.BaseFileLock:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.root / "locks" / name.replace("/", "-"))

    @contextmanager
    def host_lock(self, *, exclusive: bool) -> Iterator[None]:
        """Validations share the host with each other. A benchmark waits to have it alone."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        with (self.root / "locks" / f"host-{platform.node()}").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            yield

    def once(self, name: str, make: Callable[[Path], object]) -> Path:
        """The entry `name`, which `make` writes if no process has yet."""
        path = self.root / name
        if not path.exists():
            with self.lock(name):
                if not path.exists():
                    with replacing(path) as partial:
                        make(partial)
        return path


def trim(cache: Cache, size: int) -> None:
    """Keeps the cache within `size`, dropping the least recently used first.

    An engine's entry can go at any time, since its reader makes a missing one again.
    """
    now = time.time()
    entries = _entries(cache.root / "engine") + _entries(cache.root / "blobs")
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
