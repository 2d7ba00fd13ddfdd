"""Real wheels, written without a build, and a second Python to install them in."""

import os
import zipfile

import pytest
from wheel.wheelfile import WheelFile

from tank.environments.pythons import find_python
from tank.system.errors import ShiptankError


def make_wheel(folder, name="sample", version="1.0", *, tag="py3-none-any", files=None, head=()):
    """`head` is more lines of METADATA. `files` may replace the WHEEL file; None leaves one out."""
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *head]
    members = {
        f"{name}/__init__.py": "",
        f"{info}/METADATA": "\n".join(lines) + "\n\nVersion: 0 is only prose here.\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **(files or {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    with WheelFile(path, "w") as wheel:
        for member, content in members.items():
            if content is not None:
                wheel.writestr(member, content)
    return path


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def alter(wheel, changes):
    """Changes members behind RECORD's back. None removes one."""
    changed = {**members(wheel), **changes}
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in changed.items():
            if content is not None:
                archive.writestr(name, content)


def second_python():
    for version in ("3.10", "3.12", "3.11", "3.13", "3.14"):
        try:
            if version != find_python().version:
                return find_python(version)
        except ShiptankError:
            continue
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("this needs a second Python, 3.10 or later")
