import pytest

from tank.environments.locking import resolve
from tank.environments.origins import Places, with_latest_pinned
from tank.environments.pythons import find_python
from tank.environments.venv import Environment
from tank.model.lock import Origins
from tank.system.errors import InputError
from tank.system.files import sha256_file
from tests.support.fake_github import FakeGitHub
from tests.support.fake_github.releases import add_release
from tests.support.gitea import gitea
from tests.support.projects import PLAIN_SETTINGS, PUBLISH_TO_FOLDER, TinyProject
from tests.support.wheels import make_wheel


@pytest.fixture
def hub(monkeypatch):
    with FakeGitHub() as server:
        monkeypatch.setenv("GITHUB_API_URL", server.api_url)
        monkeypatch.setenv("GITHUB_TOKEN", server.token)
        monkeypatch.delenv("GH_TOKEN", raising=False)
        yield server


@pytest.fixture
def upstream(hub, plain_project):
    return hub.repository(plain_project.root, private=True)


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("SHIPTANK_CACHE_DIR", str(tmp_path / "own-cache"))


def release(hub, name, tag, *wheels):
    add_release(hub, name, tag, {"notes.md": b"Notes", **{w.name: w.read_bytes() for w in wheels}})


def versions(lock):
    return {pin.name: pin.version for pin in lock.pins}


@pytest.mark.parametrize("tied", [False, True])
def test_only_the_needed_assets_are_downloaded(
    hub, upstream, tmp_path, cache, offline, tied, monkeypatch
):
    top = make_wheel(tmp_path, "up_top", "2.0", head=["Requires-Dist: up-base"])
    base = make_wheel(tmp_path, "up_base")
    foreign = make_wheel(tmp_path, "up_base", tag="cp311-cp311-win_amd64")
    unneeded = make_wheel(tmp_path, "up_top"), make_wheel(tmp_path, "up_other")
    release(hub, upstream, "v2", top, base, foreign, *unneeded)
    at = f"github:{upstream}@v2"
    origins = Origins(sources={"up-top": at, "up-base": at}) if tied else Origins(find_links=(at,))
    if tied:
        monkeypatch.delenv("PIP_NO_INDEX")
    places = Places.of(origins, tmp_path)
    lock = resolve(["up-top"], find_python(), places, cache)
    assert versions(lock) == {"up-top": "2.0", "up-base": "1.0"}
    assert {*lock.pins[0].hashes} == {f"sha256:{sha256_file(w)}" for w in (base, foreign)}
    environment = Environment.create(tmp_path / "env", find_python())
    environment.install_pins(lock.pins, Places.of(origins, tmp_path))
    assert (environment.site_packages / "up_base").is_dir()
    assert sorted(hub.downloads) == [base.name, top.name]


@pytest.mark.parametrize(("bound", "chosen"), [("", "2.0"), ("<2", "1.0")])
def test_what_another_origin_needs_is_found(hub, upstream, tmp_path, cache, offline, bound, chosen):
    make_wheel(tmp_path / "links", "up_top", head=[f"Requires-Dist: up-base{bound}"])
    make_wheel(tmp_path / "links", "up_base", "0.5")
    release(hub, upstream, "v2", *(make_wheel(tmp_path, "up_base", v) for v in ("1.0", "2.0")))
    places = Places.of(Origins(find_links=("links", f"github:{upstream}@latest")), tmp_path)
    assert versions(resolve(["up-top"], find_python(), places, cache))["up-base"] == chosen


def test_latest_is_fixed_and_replaced_bytes_are_refused(hub, upstream, tmp_path, cache, offline):
    release(hub, upstream, "latest", make_wheel(tmp_path, "up_base"))
    origins = with_latest_pinned(Origins(find_links=(f"github:{upstream}@latest",)))
    release(hub, upstream, "v2", make_wheel(tmp_path, "up_base", "2.0"))
    lock = resolve(["up-base"], find_python(), Places.of(origins, tmp_path), cache)
    assert versions(lock) == {"up-base": "1.0"}
    hub.repositories[upstream].releases.clear()
    release(hub, upstream, "latest", make_wheel(tmp_path, "up_base", files={"more.py": ""}))
    environment = Environment.create(tmp_path / "env", find_python())
    with pytest.raises(InputError, match="Hash mismatch"):
        environment.install_pins(lock.pins, Places.of(origins, tmp_path))


def test_a_release_that_cannot_be_found_says_what_to_do(hub, upstream, tmp_path, monkeypatch):
    release(hub, upstream, "v1")
    with pytest.raises(InputError, match="Write github:OWNER/REPO@TAG"):
        Places.of(Origins(find_links=(f"github:{upstream}",)), tmp_path)
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(InputError, match="put a token in GITHUB_TOKEN"):
        Places.of(Origins(find_links=(f"github:{upstream}@v1",)), tmp_path)


def test_a_private_release_on_gitea_serves_too(
    plain_project, tmp_path, monkeypatch, offline, cache
):
    wheel = make_wheel(tmp_path, "up_base", "1.0+cpu")
    with gitea(tmp_path / "gitea") as server:
        name = server.repository(plain_project.root, private=True)
        path = f"/api/v1/repos/{name}/releases"
        made = server.call("POST", path, json={"tag_name": "v1"}).json()["id"]
        files = {"attachment": (wheel.name, wheel.read_bytes())}
        server.call("POST", f"{path}/{made}/assets", files=files)
        monkeypatch.setenv("GITHUB_API_URL", server.api_url)
        monkeypatch.setenv("GITHUB_TOKEN", server.read_token)
        places = Places.of(
            with_latest_pinned(Origins(find_links=(f"github:{name}@latest",))), tmp_path
        )
        environment = Environment.create(tmp_path / "env", find_python())
        lock = resolve(["up-base"], find_python(), places, cache)
        environment.install_pins(lock.pins, places)
    assert lock.pins[0].hashes == (f"sha256:{sha256_file(wheel)}",)
    assert (environment.site_packages / "up_base-1.0+cpu.dist-info").is_dir()


def test_a_new_upstream_release_makes_a_new_nightly(hub, upstream, tmp_path):
    backend = f'[backends.iree]\nrequires = "up-base"\nfind-links = "github:{upstream}@latest"\n'
    settings = PLAIN_SETTINGS.replace("[backends.iree]\n", backend) + PUBLISH_TO_FOLDER
    # Tied, so that no index is asked for a name that only this release has.
    settings = settings.replace("find-links = ", "sources.up-base = ")
    project = TinyProject.plain(tmp_path / "downstream", settings)
    release(hub, upstream, "v1", make_wheel(tmp_path, "up_base"))
    for day in (1, 2, 3):
        if day == 3:
            release(hub, upstream, "v2", make_wheel(tmp_path, "up_base", "2.0"))
        project.shiptank("nightly", "--date", f"2026-01-0{day}")
    pins = sorted(project.published.glob("releases/*/iree/constraints.txt"))
    assert [path.read_text().split()[-1] for path in pins] == ["up-base==1.0", "up-base==2.0"]
    assert f"github:{upstream}@refs/tags/v2" in (project.newest_run / "plan.json").read_text()
