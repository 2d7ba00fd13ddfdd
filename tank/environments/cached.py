"""Keeps environments in the cache, and trusts one again only if no file in it has changed."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock

from tank.environments.bytecode import compile_engine_modules, inherit_bytecode
from tank.environments.origins import Places
from tank.environments.pythons import Python, python_of
from tank.environments.venv import Environment
from tank.model.lock import Lock
from tank.model.plan import Backend
from tank.system.cache import Cache
from tank.system.errors import FailedError
from tank.system.files import remove, sha256_file, sha256_json

KEPT = 8
_FINGERPRINT_FILE = ".seal"
_SIZE_FILE = ".size"


@contextlib.contextmanager
def backend_environment(
    backend: Backend, lock: Lock, run: Path, root: Path, cache: Cache
) -> Iterator[Environment]:
    """The backend's wheels and lock, installed. Refuses wheels that are not the plan's."""
    python = python_of(lock)
    wheels = verified_wheels(backend, lock, run)

    def fill(environment: Environment) -> None:
        environment.install_pins(lock.pins, Places.of(backend.origins, root))
        _give_bytecode(environment, lock, cache)
        environment.install_wheels(wheels)
        verified_wheels(backend, lock, run)

    contents = [lock.fingerprint, *(wheel.sha256 for wheel in backend.wheels_for(lock))]
    with cached_environment(python, contents, fill, cache) as environment:
        yield environment


def _give_bytecode(environment: Environment, lock: Lock, cache: Cache) -> None:
    """To the dependencies alone. The wheels under test are installed afterwards, and get none."""
    (environment.folder / f".lock-{lock.fingerprint}").touch()
    marks = (cache.root / "envs").glob(f"*/.lock-{lock.fingerprint}")
    earlier = (mark.parent for mark in marks if mark.parent != environment.folder)
    with contextlib.suppress(OSError, StopIteration):  # It may be evicted under us.
        inherit_bytecode(environment, Environment(next(filter(_is_intact, earlier))))
        return
    if lock.pins:
        compile_engine_modules(environment)


def verified_wheels(backend: Backend, lock: Lock, run: Path) -> list[Path]:
    wheels = backend.wheels_for(lock)
    for wheel in wheels:
        if not (run / wheel.path).is_file() or sha256_file(run / wheel.path) != wheel.sha256:
            raise FailedError(f"{wheel.path} is missing or changed since the build. Build again.")
    return [run / wheel.path for wheel in wheels]


@contextlib.contextmanager
def cached_environment(
    python: Python, contents: Sequence[str], fill: Callable[[Environment], None], cache: Cache
) -> Iterator[Environment]:
    key = sha256_json([str(python.path), python.full_version, *contents])[:24]
    folder = cache.root / "envs" / key
    with contextlib.ExitStack() as held:
        with cache.lock(f"env-{key}"):
            if not _is_intact(folder):
                remove(folder)
                fill(Environment.create(folder, python))
                (folder / _SIZE_FILE).write_text(str(_size(folder)))
                (folder / _FINGERPRINT_FILE).write_text(_fingerprint(folder))
                _evict(cache)
            (folder / _FINGERPRINT_FILE).touch()
            fcntl.flock(held.enter_context((folder / _FINGERPRINT_FILE).open()), fcntl.LOCK_SH)
        yield Environment(folder)


def _is_intact(folder: Path) -> bool:
    stamp = folder / _FINGERPRINT_FILE
    return stamp.is_file() and stamp.read_bytes() == _fingerprint(folder).encode()


def _fingerprint(folder: Path) -> str:
    seen = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        seen.append(f"{parent} {folders}")
        for name in sorted({*names} - {_FINGERPRINT_FILE}):
            found = os.lstat(f"{parent}/{name}")
            seen.append(f"{name} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}")
    return sha256_json(seen)


def finished_environments(cache: Cache) -> list[tuple[float, int, Path]]:
    """Each one's last use, size and folder."""
    found = []
    for stamp in (cache.root / "envs").glob(f"*/{_FINGERPRINT_FILE}"):
        with contextlib.suppress(FileNotFoundError):
            found.append((stamp.stat().st_mtime, _size(stamp.parent), stamp.parent))
    return found


def remove_half_made(cache: Cache) -> None:
    """One that is being made is locked, and stays."""
    for folder in (cache.root / "envs").glob("*"):
        if (folder / _FINGERPRINT_FILE).exists():
            continue
        with (
            contextlib.suppress(OSError, filelock.Timeout),
            cache.lock(f"env-{folder.name}").acquire(blocking=False),
        ):
            if not (folder / _FINGERPRINT_FILE).exists():
                remove(folder)


def remove_if_idle(folder: Path, cache: Cache) -> bool:
    with (
        contextlib.suppress(OSError, filelock.Timeout),
        cache.lock(f"env-{folder.name}").acquire(blocking=False),
        (folder / _FINGERPRINT_FILE).open() as in_use,
    ):
        fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove(folder)
        return True
    return False


def _evict(cache: Cache) -> None:
    remove_half_made(cache)
    for _, _, folder in sorted(finished_environments(cache), reverse=True)[KEPT:]:
        remove_if_idle(folder, cache)


def _size(folder: Path) -> int:
    """As noted when it was made, since trimming asks every minute."""
    with contextlib.suppress(OSError, ValueError):
        return int((folder / _SIZE_FILE).read_text())
    total = 0
    for parent, _, names in os.walk(folder):
        total += sum(os.lstat(f"{parent}/{name}").st_size for name in names)
    return total
