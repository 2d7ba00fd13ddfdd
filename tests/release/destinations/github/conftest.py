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
from tests.support.fake_github import FakeGitHub
from tests.support.gitea import gitea
from tests.support.projects import TinyProject


@dataclass
class Scene:
    """A repository on a forge, and releases to publish there."""

    server: object
    project: TinyProject
    folder: Path
    name: str = ""

    def fresh(self, **options):
        self.name = self.server.repository(self.project.root, **options)

    def destination(self, **table):
        """A new one each time, as from a fresh clone."""
        settings = Settings.parse({"backends": {"iree": {}, "shark": {}}}, "shiptank.toml")
        context = Context(self.folder, Path("shiptank.toml"), settings, Cache(self.folder / "c"))
        table = {key.replace("_", "-"): value for key, value in table.items()}
        return open_destination(
            {"github": self.name, "api-url": self.server.api_url, **table}, 0, context
        )

    def release(self, version="1.0.dev1", salt="", notes="Notes\n", extra=(), label="+{}"):
        folder = self.folder / sha256_bytes(repr((version, salt, notes, extra)).encode())

        def written(path, text):
            data = text.encode()
            write_atomic(folder / "files" / path, data)
            return {"path": path, "sha256": sha256_bytes(data), "size": len(data)}

        def part(backend):
            local = version + label.format(backend)
            wheel = written(f"{backend}/lib-{local}-py3-none-any.whl", backend + version + salt)
            names = ("constraints.txt", *extra)
            return Released(
                wheels=(Wheel(**wheel, name="lib", version=local),),
                files=tuple(File(**written(f"{backend}/{n}", backend + n)) for n in names),
            )

        what = {"version": version, "channel": "nightly" if "dev" in version else "stable"}
        what["commit"] = self.project.git("rev-parse", "HEAD")
        manifest = Manifest(
            **what,
            created=datetime(2026, 1, 1, tzinfo=UTC),
            inputs=Inputs(**what, locks={}),
            backends={backend: part(backend) for backend in ("iree", "shark")},
            files=(File(**written("notes.md", notes)),),
            tank=(),
            results={},
        )
        return Release(manifest, folder)

    def publish(self, release, **table):
        destination = self.destination(**table)
        destination.stage(release)
        destination.reveal(release)
        destination.point(release)
        return destination

    def dump(self):
        return self.server.dump(self.name)

    def tagged(self, tag):
        (release,) = (release for release in self.dump() if release["tag"] == tag)
        return release | {"assets": dict(release["assets"])}


@pytest.fixture(scope="session")
def real_gitea(tmp_path_factory):
    with gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def hub():
    with FakeGitHub() as server:
        yield server


def _scene(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", server.token)
    monkeypatch.delenv("GH_TOKEN", raising=False)
    scene = Scene(server, TinyProject.plain(tmp_path / "project"), tmp_path)
    scene.fresh(private=True)
    return scene


@pytest.fixture
def fake(hub, tmp_path, monkeypatch):
    return _scene(hub, tmp_path, monkeypatch)


@pytest.fixture
def on_gitea(real_gitea, tmp_path, monkeypatch):
    return _scene(real_gitea, tmp_path, monkeypatch)


@pytest.fixture(params=["fake", "on_gitea"])
def forge(request):
    return request.getfixturevalue(request.param)
