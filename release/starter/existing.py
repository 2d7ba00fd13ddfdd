"""Writes first settings for an existing project, from what its files show."""

import os
import re
from pathlib import Path

import jinja2
import tomlkit

from release.project import SETTINGS_FILE, Project
from release.version_files import Place, static_places
from tank.system.errors import InputError
from tank.system.files import copy_atomic
from tank.system.text import read_text

_PACKAGING = ("pyproject.toml", "setup.py")
_PYTEST_FILES = ("test_models.py", "conftest.py")
_NOT_PACKAGES = {"test", "tests", "docs", "examples", "benchmarks", "build", "scripts"}
_READS_VARIABLE = re.compile(r"""(?:environ(?:\.get)?|getenv)\s*[(\[]\s*["'](\w*VERSION)["']""")


def write_settings(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. For a new project, use `init --starter`.")
    if (folder / SETTINGS_FILE).exists() or (
        (found := Project.find(folder)) and found.root == folder
    ):
        raise InputError(f"{folder} already has settings. Edit them, or remove them first.")
    homes = _distributions(folder)
    texts = [
        read_text(home / name) for home in homes for name in _PACKAGING if (home / name).exists()
    ]
    packages = [package for home in homes for package in _packages(home)]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["toml"] = lambda value: tomlkit.item(value).as_string()
    text = templates.get_template("shiptank.toml.jinja").render(
        paths=[home.relative_to(folder).as_posix() for home in homes],
        variables=sorted({name for text in texts for name in _READS_VARIABLE.findall(text)}),
        version_files=_version_files(folder, homes),
        modules=[package.name.removesuffix(".py") for package in packages],
        tests=next((name for name in ("tests", "test") if (folder / name).is_dir()), None),
    )
    (folder / SETTINGS_FILE).write_text(text)
    return [folder / SETTINGS_FILE, *_write_pytest_files(folder)]


def _write_pytest_files(folder: Path) -> list[Path]:
    # setuptools would take a new top folder for a second package, but knows tools/ is none.
    home = folder / ("tools/tank" if _finds_its_own_packages(folder) else "tank")
    if any(os.path.lexists(place / _PYTEST_FILES[0]) for place in (folder / "tank", home)):
        return []
    if any(place.is_file() for place in (home, home.parent)):
        return []
    new = [home / name for name in _PYTEST_FILES if not os.path.lexists(home / name)]
    for path in new:
        copy_atomic(Path(__file__).with_name("project") / "tank" / path.name, path)
    return new


def _finds_its_own_packages(folder: Path) -> bool:
    """Whether setuptools builds it by taking each top folder for a package."""
    files = [folder / name for name in (*_PACKAGING, "setup.cfg") if (folder / name).is_file()]
    text = "\n".join(map(read_text, files))
    settled = re.search(
        r"""^\s*build-backend\s*=\s*["'](?!setuptools)|\b(packages|(py|ext)[-_]modules)\s*[=.\]]""",
        text,
        re.MULTILINE,
    )
    return bool(files) and not (settled or (folder / "src").is_dir() or (folder / "tank").is_dir())


def _distributions(folder: Path) -> list[Path]:
    for depth in ("", "*/", "*/*/"):
        files = (file for name in _PACKAGING for file in folder.glob(depth + name))
        homes = {file.parent for file in files}
        if homes := {home for home in homes if _is_plain(home.relative_to(folder))}:
            return sorted(homes)
    return [folder]


def _is_plain(path: Path) -> bool:
    return not any(part in _NOT_PACKAGES or part.startswith(".") for part in path.parts)


def _packages(home: Path) -> list[Path]:
    top = (
        home / "src"
        if (home / "src").is_dir() and not (home / "src/__init__.py").exists()
        else home
    )
    found = [file.parent for file in sorted(top.glob("*/__init__.py"))]
    packages = [path for path in found if path.name.isidentifier() and _is_plain(Path(path.name))]
    loose = (p for p in sorted(top.glob("*.py")) if p.stem not in ("setup", "conftest", "noxfile"))
    return packages or [path for path in loose if path.stem.isidentifier()][:1]


def _version_files(folder: Path, homes: list[Path]) -> list[str]:
    """Files with a version in them that the build will not find by itself."""
    names = ("version.json", "version_info.json", "VERSION", "VERSION.txt", "version.txt")
    modules = ("__init__.py", "_version.py", "__version__.py", "version.py", "__about__.py")
    found = []
    for home in homes:
        files = [home / name for name in names]
        files += [package / name for package in _packages(home) for name in modules]
        known = {place.path for place in static_places(home)}
        found += [file for file in files if file not in known and Place(file).read()]
    return [file.relative_to(folder).as_posix() for file in found]
