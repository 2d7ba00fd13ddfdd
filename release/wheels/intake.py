"""Reads a set of wheels, wherever they came from, and locks their dependencies."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from release.wheels.audit import read_valid_wheel
from release.wheels.contents import BadWheelError, WheelInfo, installed_by
from release.wheels.dependencies import needs
from tank.environments.locking import resolve
from tank.environments.origins import Places
from tank.environments.pythons import Python
from tank.model.lock import Lock, Pin
from tank.system.cache import Cache
from tank.system.errors import InputError


def wheel_files(paths: Iterable[Path]) -> list[Path]:
    """With each folder replaced by the wheels in it."""
    files = []
    for path in paths:
        files += sorted(path.glob("*.whl")) if path.is_dir() else [path]
    return files


def given_wheels(paths: Iterable[Path]) -> list[WheelInfo]:
    """Wheels that the user brings. A bad one is bad input."""
    wheels: dict[str, WheelInfo] = {}
    for path in paths:
        try:
            wheel = read_valid_wheel(path)
        except BadWheelError as error:
            raise InputError(f"{path} {error}. Build or download it again.") from error
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from error
        for other in wheels.values():
            if other.name == wheel.name and (
                other.version != wheel.version or other.tags == wheel.tags
            ):
                raise InputError(f"{other.path} and {path} are both {wheel.name}. Keep one.")
        wheels[path.name] = wheel
    return list(wheels.values())


def lock_all(
    wheels: Sequence[WheelInfo],
    requires: Sequence[str],
    pythons: Sequence[Python],
    places: Places,
    cache: Cache,
) -> tuple[Lock, ...]:
    for python in pythons:
        if wheels and not installed_by(python, wheels):
            names = ", ".join(wheel.path.name for wheel in wheels)
            raise InputError(
                f"Python {python.name} on this host can install none of {names}. "
                "Choose a Python that can, with `pythons` or --python."
            )
    wanted = {
        python: needs(installed_by(python, wheels), requires, python, no_deps=places.no_deps)
        for python in pythons
    }
    return resolve_together(wanted, places, cache, sorted({wheel.name for wheel in wheels}))


def resolve_together(
    wanted: dict[Python, set[str]], places: Places, cache: Cache, without: Sequence[str]
) -> tuple[Lock, ...]:
    """One lock per Python. Each keeps to the versions of the one before, where it can."""
    locks: list[Lock] = []
    for python, lines in wanted.items():
        prefer: Sequence[Pin] = locks[-1].pins if locks else ()
        locks.append(resolve(lines, python, places, cache, prefer, without))
    return tuple(locks)
