"""Reads and writes the version where a project keeps it, leaving the rest of the file as it is.

A place is `file` or `file:key`. The file may be TOML, JSON, Python, setup.cfg or plain text.
"""

import codecs
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from tank.system.errors import InputError
from tank.system.text import read_text, read_toml

_USUAL_KEYS = {
    ".json": ("package-version", "version"),
    ".toml": ("project.version", "tool.poetry.version", "package.version", "version"),
    ".py": ("__version__", "VERSION", "version"),
    ".cfg": ("version",),
}
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_SETUP_CALL = re.compile(r"(?m)^[ \t]*(?:[\w.]+\.)?setup\(")
_SETUP_VERSION = re.compile(r"""\bversion\s*=\s*(?:["']|(?P<variable>\w+)\s*[,)])""")


@dataclass(frozen=True)
class Place:
    path: Path
    key: str | None = None

    @staticmethod
    def parse(text: str, root: Path) -> "Place":
        file, _, key = text.partition(":")
        if not (root / file).resolve().is_relative_to(root.resolve()):
            raise InputError(f'[version] names "{file}", which is outside the project. Correct it.')
        return Place(root / file, key or None)

    def read(self) -> str | None:
        found = self._find()
        return found[1] if found else None

    def write(self, version: str) -> None:
        """A missing file is created: projects keep the nightly's version out of git."""
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(self._new_file(version))
            return
        found = self._find()
        if found is None:
            raise InputError(
                f"{self.path.name} has no version under {' or '.join(self._keys())}. "
                f'Name the key in [version], as "{self.path.name}:KEY".'
            )
        data = self.path.read_bytes()
        encoding = _WIDE.get(data[:2], "utf-8")
        self.path.write_bytes(self._edited(data.decode(encoding), *found, version).encode(encoding))

    def _keys(self) -> tuple[str, ...]:
        return (self.key,) if self.key else _USUAL_KEYS.get(self.path.suffix, ())

    def _find(self) -> tuple[str, str] | None:
        """The key that holds the version, and the version."""
        if not self.path.is_file():
            return None
        if not self._keys():
            return "", read_text(self.path).strip()
        for key in self._keys():
            if self.path.suffix in (".json", ".toml"):
                value = _lookup(self._data(), key)
            else:
                assigned = self._assignment(key, read_text(self.path))
                value = assigned["value"] if assigned else None
            if isinstance(value, str):
                return key, value
        return None

    def _data(self) -> Any:
        if self.path.suffix == ".toml":
            return read_toml(self.path)
        try:
            return json.loads(read_text(self.path))
        except ValueError as error:
            raise InputError(f"{self.path}: {error}. Correct the JSON there.") from error

    def _assignment(self, key: str, text: str) -> re.Match[str] | None:
        name = re.escape(key)
        if self.path.suffix != ".py":
            return re.search(rf"""(?m)^[ \t]*{name}\s*[=:]\s*["']?(?P<value>\d[\w.+!-]*)""", text)
        literal = r"""(["'])(?P<value>v?\d[^"'{}%\n]*)\1(?![ \t]*[+%.])"""
        call = _SETUP_CALL.search(text)
        argument = re.compile(rf"\b{name}\s*=\s*{literal}")
        if call and (given := argument.search(text, call.end())):
            return given
        statement = rf"(?m)^(?:\w+ *= *)*{name}\s*(?::\s*\w+\s*)?=\s*(?:\w+ *= *)*{literal}"
        return re.search(statement, text)

    def _edited(self, text: str, key: str, old: str, version: str) -> str:
        if not key:
            return text.replace(old, version, 1) if old else f"{version}\n"
        mark, body = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
        if self.path.suffix == ".toml":
            document = tomlkit.parse(body)
            *parents, last = key.split(".")
            table = _lookup(document, ".".join(parents)) if parents else document
            literal = table[last].as_string().startswith("'")
            table[last] = tomlkit.string(version, literal=literal)
            return mark + tomlkit.dumps(document)
        if self.path.suffix == ".json":
            # The same text may stand under another key, so take the edit that changes this one.
            spots = re.finditer(re.escape(json.dumps(old)), body)
            edits = (body[: at.start()] + json.dumps(version) + body[at.end() :] for at in spots)
            return mark + next(edit for edit in edits if _lookup(json.loads(edit), key) == version)
        found = self._assignment(key, body)
        assert found is not None
        return mark + body[: found.start("value")] + version + body[found.end("value") :]

    def _new_file(self, version: str) -> str:
        if not self._keys():
            return f"{version}\n"
        if self.path.suffix == ".json":
            return json.dumps({self._keys()[0]: version}, indent=2) + "\n"
        return f'{self._keys()[0]} = "{version}"\n'


def static_places(folder: Path) -> list[Place]:
    """Where the packaging files of the distribution in `folder` say that its version stands."""
    settings = read_toml(folder / "pyproject.toml") if (folder / "pyproject.toml").exists() else {}
    setup_cfg = read_text(folder / "setup.cfg") if (folder / "setup.cfg").exists() else ""
    directive = re.search(r"(?m)^version\s*=\s*(attr|file):\s*(\S+)", setup_cfg)
    dynamic = _lookup(settings, "tool.setuptools.dynamic.version") or {}
    dynamic = {directive[1]: directive[2]} if directive else dynamic
    files = [dynamic.get("file"), _lookup(settings, "tool.hatch.version.path")]
    files.append(_lookup(settings, "tool.pdm.version.path"))
    places = [
        Place(folder / "pyproject.toml", "project.version"),
        Place(folder / "pyproject.toml", "tool.poetry.version"),
        Place(folder / "setup.cfg"),
        *_setup_py_places(folder / "setup.py"),
        *(Place(folder / (file if isinstance(file, str) else file[0])) for file in files if file),
        *_attribute_places(folder, dynamic.get("attr") or _flit_attribute(settings)),
    ]
    return [place for place in places if place.read()]


def _setup_py_places(file: Path) -> list[Place]:
    """Only what setup() is given: another `version` in the file may be a download's."""
    text = read_text(file) if file.is_file() else ""
    call = _SETUP_CALL.search(text)
    given = _SETUP_VERSION.search(text, call.end()) if call else None
    return [Place(file, given["variable"] or "version")] if given else []


def _flit_attribute(settings: dict[str, Any]) -> str | None:
    is_flit = "flit" in (_lookup(settings, "build-system.build-backend") or "")
    if not is_flit or "version" not in (_lookup(settings, "project.dynamic") or ()):
        return None
    module = _lookup(settings, "tool.flit.module.name") or _lookup(settings, "project.name") or ""
    return f"{module.replace('-', '_')}.__version__"


def _attribute_places(folder: Path, attribute: str | None) -> list[Place]:
    if not attribute:
        return []
    module, _, name = attribute.rpartition(".")
    stem = module.replace(".", "/")
    files = (f"{stem}.py", *(f"{stem}/{n}.py" for n in ("__init__", "_version", "version")))
    return [Place(folder / top / file, name) for top in ("", "src") for file in files]


def _lookup(data: Any, key: str) -> Any:
    if isinstance(data, dict) and key in data:
        return data[key]
    for part in key.split("."):
        data = data.get(part) if isinstance(data, dict) else None
    return data
