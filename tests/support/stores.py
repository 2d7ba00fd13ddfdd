"""Every kind of store behind one face, and releases made by hand to put in them."""

import contextlib
import io
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest

from release.checkout.settings import Settings
from release.destinations import open_destination
from release.destinations.base import Context
from release.manifest import Manifest, Release, Released
from tank.history.records import Inputs
from tank.model.plan import File, Wheel
from tank.system.cache import Cache
from tank.system.files import sha256_bytes, write_atomic
from tests.support.azurite import azurite
from tests.support.fake_gcs import FakeGcs
from tests.support.seaweed import seaweed

KINDS = ("folder", "gs", "az", "s3")


@dataclass
class Folders:
    top: Path
    made: int = 0

    def env(self):
        return {}

    def new_store(self):
        self.made += 1
        return str(self.top / f"store{self.made}")

    def dump(self, address):
        """With what a killed writer may leave: partial files, and empty folders."""
        found = (p for p in Path(address).rglob("*") if p.is_file() or not any(p.iterdir()))
        return {str(p.relative_to(address)): p.is_file() and p.read_bytes() for p in found}


@contextlib.contextmanager
def service_of(kind, folder):
    """A service, with the variables set that lead to it."""
    start = {
        "folder": lambda: contextlib.nullcontext(Folders(folder)),
        "gs": FakeGcs,
        "az": lambda: azurite(folder),
        "s3": lambda: seaweed(folder),
    }
    with start[kind]() as service, pytest.MonkeyPatch.context() as env:
        for name, value in service.env().items():
            env.setenv(name, value)
        yield service


def destination_at(address, root, **more):
    settings = Settings.parse({"backends": {"iree": {}}}, "shiptank.toml")
    context = Context(root, root / "shiptank.toml", settings, Cache(root / "cache"))
    return open_destination({"store": address, **more}, 0, context)


def publish(destination, release):
    destination.stage(release)
    destination.reveal(release)
    destination.point(release)


def handmade_release(top, version, tank=None, code="", project="demo"):
    """One real wheel, whose module holds `code`; and `tank`, which is bytes by path."""
    folder = top / f"{version}-{sha256_bytes(code.encode())[:8]}"

    def written(part, path, data):
        write_atomic(folder / part / path, data)
        return File(path=path, sha256=sha256_bytes(data), size=len(data))

    path = f"iree/{project}-{version}+iree-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}+iree\n".encode()
    file = written("files", path, _wheel(project, f"{version}+iree", metadata, code))
    wheel = Wheel(**file.model_dump(), name=project, version=f"{version}+iree")
    manifest = Manifest(
        version=version,
        channel="nightly",
        commit=sha256_bytes(code.encode())[:40],
        created=datetime(2026, 1, 1, tzinfo=UTC),
        inputs=Inputs(version=version, channel="nightly", commit=None, locks={}),
        backends={
            "iree": Released(
                wheels=(wheel,), files=(written("files", f"{path}.metadata", metadata),)
            )
        },
        files=(written("files", "notes.md", f"# {version} {code}".encode()),),
        tank=tuple(written("tank", name, data) for name, data in (tank or {}).items()),
        results={},
    )
    return Release(manifest, folder)


def _wheel(project, version, metadata, code):
    info, buffer = f"{project}-{version}.dist-info", io.BytesIO()
    members = {
        f"{project}.py": code,
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()
