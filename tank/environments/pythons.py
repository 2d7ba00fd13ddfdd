"""Finds interpreters on this host, and says which wheels each can install."""

import functools
import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging import tags

from tank.environments.uv import run_uv
from tank.system import processes
from tank.system.errors import InputError, UnavailableError

OLDEST = (3, 10)
_ASK = (
    "import json, sys; "
    "print(json.dumps([sys._base_executable, sys.version_info[:3], 't' in sys.abiflags]))"
)


@dataclass(frozen=True)
class Python:
    path: Path
    release: tuple[int, int, int]
    free_threaded: bool = False

    @property
    def version(self) -> str:
        return f"{self.release[0]}.{self.release[1]}{'t' if self.free_threaded else ''}"

    @property
    def full_version(self) -> str:
        return ".".join(map(str, self.release))

    @functools.cached_property
    def tags(self) -> list[tags.Tag]:
        """The wheel tags that it accepts, best first."""
        minor = self.release[:2]
        abi = f"cp{self.version.replace('.', '')}"
        return [*tags.cpython_tags(minor, [abi]), *tags.compatible_tags(minor, abi.rstrip("t"))]


# A lock knows its Python by version alone, which must lead back to one that the user named by path.
_named: dict[str, Python] = {}


def find_python(request: str | None = None) -> Python:
    """A version such as "3.12", a command or a path. By default, the one that runs shiptank."""
    found = _named.get(request or "") or _search(request or None)
    if request and request != found.version:
        _named[found.version] = found
    return found


@functools.cache
def _search(request: str | None) -> Python:
    base = Path(getattr(sys, "_base_executable", sys.executable))
    own = Python(base, sys.version_info[:3], "t" in sys.abiflags)
    if request in (None, own.version, own.full_version):
        return own
    assert request is not None
    by_version = request[0].isdigit()
    for candidate in _candidates(request) if by_version else [request]:
        found = _inspect(candidate)
        if found and (not by_version or request in (found.version, found.full_version)):
            if found.release < OLDEST:
                raise InputError(f"Python {found.version} is too old. Use 3.10 or later.")
            return found
    raise UnavailableError(
        f"Python {request} is not on this host. Install it (`uv python install` can), "
        "or put it on the PATH."
    )


def _candidates(version: str) -> Iterator[str]:
    if on_path := shutil.which(f"python{version}"):
        yield on_path
    if (found := run_uv("python", "find", "--system", "--no-project", version, cwd=Path("/"))).ok:
        yield found.stdout.strip()
    # pyenv's shims answer only for the versions that are selected.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from map(str, sorted(pyenv.glob(f"versions/{version.rstrip('t')}*/bin/python")))


def _inspect(command: str) -> Python | None:
    try:
        path, release, free_threaded = json.loads(processes.run([command, "-Ic", _ASK]).stdout)
    except ValueError:
        return None
    return Python(Path(path), tuple(release), free_threaded)
