"""Makes a clone's tests see the installed wheels.

Tests run in the clone, where Python would otherwise import the source, and pass for a module that
the wheel left out.
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from release.wheels.contents import read_wheel
from tank.system.files import remove

_TESTS = ("test", "tests")
_IMPORT = re.compile(rb"(?m)^[ \t]*(?:import[ \t]+(\w+)|from[ \t]+(\w+)[\w.]*[ \t]+import\b)")


def point_at_installed(source: Path, wheels: Sequence[Path], site_packages: Path) -> None:
    paths = [path for wheel in wheels for path in read_wheel(wheel).installed_paths()]
    shipped = {path.split("/")[0] for path in paths}
    imported = {name for path in paths for name in _imports(site_packages / path)}
    for home in _import_roots(source):
        for top in (top for top in shipped.difference(_TESTS) if (site_packages / top).exists()):
            _link(home / top, site_packages / top)
        # Users will not have these, so the source must not supply them to the wheel's code.
        for name in imported.difference(shipped, _TESTS):
            if (home / name / "__init__.py").is_file():
                remove(home / name)
            if f"{name}.py" not in (*shipped, "conftest.py", "setup.py"):
                remove(home / f"{name}.py")


def _link(copy: Path, installed: Path) -> None:
    if not copy.exists() or copy.samefile(installed):
        return
    # Tests that live inside a package are often left out of its wheel, and must still run.
    for inner in [path for name in (*_TESTS, "conftest.py") for path in copy.rglob(name)]:
        place = installed / inner.relative_to(copy)
        if place.parent.is_dir() and not place.exists():
            shutil.move(inner, place)
    remove(copy)
    copy.symlink_to(installed)


def _imports(file: Path) -> list[str]:
    if file.suffix != ".py" or not file.is_file():
        return []
    return [(plain or from_).decode() for plain, from_ in _IMPORT.findall(file.read_bytes())]


def _import_roots(source: Path) -> Iterator[Path]:
    packaging = ("pyproject.toml", "setup.py")
    files = [
        file for depth in ("", "*/", "*/*/") for n in packaging for file in source.glob(depth + n)
    ]
    for folder in sorted({source, *(file.parent for file in files)}):
        for home in (folder / inner for inner in ("", "src", "python", "lib")):
            # A link here is one that we made, and leads into the environment.
            if home.is_dir() and home.resolve().is_relative_to(source.resolve()):
                yield home
