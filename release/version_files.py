"""Reads and writes the version where a project keeps it, leaving the rest of the file as it is.

A place is `file` or `file:key`. The file may be TOML, JSON, Python, setup.cfg or plain text; or,
with a key, any source in which that name is followed by the quoted version.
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
SETUP_CALL = re.compile(r"(?m)^[ \t]*(?:[\w.]+\.)?setup\(")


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

    def spelled(self, root: Path) -> str:
        """As `parse` takes it."""
        return self.path.relative_to(root).as_posix() + (f":{self.key}" if self.key else "")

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
                value = lookup(self._data(), key)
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
            value = r"(?P<value>\d[\w.+!-]*)"
            line = rf"""(?m)^[ \t]*{name}\s*[=:]\s*["']?{value}"""
            # As in C's #define, CMake's set() and Meson's project().
            inline = rf"""(?<![\w.-]){name}(?:\s*[=:]\s*|[ \t]+)["']{value}["']"""
            whole_line = None if self.path.name == "meson.build" else re.search(line, text)
            return whole_line or re.search(inline, text)
        if re.search(r"(?m)^version_json = ", text):  # versioneer's, in an sdist.
            return re.search(r'"version": "(?P<value>\d[^"]*)"', text)
        literal = r"""(["'])(?P<value>v?\d[^"'{}%\n]*)\1(?![ \t]*[+%.])"""
        call = SETUP_CALL.search(text)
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
            table = lookup(document, ".".join(parents)) if parents else document
            literal = table[last].as_string().startswith("'")
            table[last] = tomlkit.string(version, literal=literal)
            return mark + tomlkit.dumps(document)
        if self.path.suffix == ".json":
            # The same text may stand under another key, so take the edit that changes this one.
            spots = re.finditer(re.escape(json.dumps(old)), body)
            edits = (body[: at.start()] + json.dumps(version) + body[at.end() :] for at in spots)
            return mark + next(edit for edit in edits if lookup(json.loads(edit), key) == version)
        found = self._assignment(key, body)
        assert found is not None
        return mark + body[: found.start("value")] + version + body[found.end("value") :]

    def _new_file(self, version: str) -> str:
        if not self._keys():
            return f"{version}\n"
        if self.path.suffix == ".json":
            return json.dumps({self._keys()[0]: version}, indent=2) + "\n"
        return f'{self._keys()[0]} = "{version}"\n'


def lookup(data: Any, key: str) -> Any:
    """The value under a dotted key, or None."""
    if isinstance(data, dict) and key in data:
        return data[key]
    for part in key.split("."):
        data = data.get(part) if isinstance(data, dict) else None
    return data
