"""Proves that promoted wheels differ from a nightly's in their versions alone.

It shares no code with stamping, which it is there to check.
"""

import email
import hashlib
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from release.wheels.contents import WheelInfo, opened, read_wheel
from tank.model.plan import Backend
from tank.system.files import sha256_file
from tank.system.text import some

ORIGIN = "origin"


def backend_differences(old: Backend, old_run: Path, new: Backend, new_run: Path) -> Iterator[str]:
    same_code = old.worker_code() == new.worker_code()
    if len(old.wheels) != len(new.wheels) or not same_code:
        yield "the wheels or hooks are not the nightly's"
    siblings = {wheel.name for wheel in old.wheels}
    # A new lock makes every result of the nightly count for nothing, so its pins may move too.
    for before_lock, lock in zip(old.locks, new.locks, strict=False):
        siblings.update(pin.name for pin in {*lock.pins} - {*before_lock.pins})
    for before, after in zip(old.wheels, new.wheels, strict=False):
        paths = old_run / before.path, new_run / after.path
        if [sha256_file(p) for p in paths if p.is_file()] != [before.sha256, after.sha256]:
            yield f"{before.filename} or {after.filename} is missing or changed"
        elif changed := differences(*map(read_wheel, paths), siblings=siblings):
            yield f"{after.filename} differs from {before.filename} in {some(changed)}"


def differences(old: WheelInfo, new: WheelInfo, *, siblings: Collection[str]) -> list[str]:
    """What differs, other than the version and the requirements on `siblings`."""
    before, after = _compared_parts(old, siblings), _compared_parts(new, siblings)
    return sorted(
        part for part in before.keys() | after.keys() if before.get(part) != after.get(part)
    )


def _compared_parts(wheel: WheelInfo, siblings: Collection[str]) -> dict[str, object]:
    parts: dict[str, object] = {"its name": wheel.name, "its tags": wheel.tags}
    stem = wheel.dist_info.removesuffix("dist-info")
    with opened(wheel.path) as archive:
        for member in archive.infolist():
            name = member.filename.removeprefix(stem)
            if name == "dist-info/METADATA":
                parts[name] = _metadata(archive.read(member), siblings)
            elif not member.is_dir() and member.filename not in wheel.record_files:
                parts[name] = member.external_attr, _digest(archive, member)
    return parts


def _metadata(data: bytes, siblings: Collection[str]) -> object:
    message = email.message_from_string(data.decode(errors="surrogateescape"))
    fields: list[object] = []
    for key, value in message.items():
        wanted = Requirement(" ".join(value.split())) if key.lower() == "requires-dist" else None
        if wanted and canonicalize_name(wanted.name) in siblings:
            fields.append((wanted.name, wanted.extras, wanted.marker))
        elif key.lower() != "version":
            fields.append((key, value))
    return fields, message.get_payload()


def _digest(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    digest = hashlib.sha256()
    with archive.open(member) as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.digest()
