import shutil
import subprocess

import pytest

from tank.system.files import files_under
from tests.support.azurite import KEY, azurite
from tests.support.command import SHIPTANK
from tests.support.fake_gcs import FakeGcs
from tests.support.fault_sweep import fault_sweep
from tests.support.gitea import gitea
from tests.support.projects import PLAIN_SETTINGS, PUBLISH_TO_FOLDER, TinyProject, snapshot
from tests.support.pypiserver import PASSWORD, pypiserver


def test_a_spoilt_write_is_made_good_by_running_again(tmp_path):
    with fault_sweep(tmp_path) as sweep:
        services = [write[0] for write, _ in sweep.points]
        lasts = [len(services) - 1 - services[::-1].index(name) for name in sorted({*services})]
        endings = {sweep.try_point(number) for last in lasts for number in (last - 1, last)}

    assert {*services} == {"folder", "azure", "gcs", "github", "index"}
    assert endings == {"finished in place", "finished from a fresh clone"}


def test_a_releases_whole_life_on_every_kind_of_destination(tmp_path):
    project = TinyProject.plain(tmp_path / "project")
    with (
        azurite(tmp_path / "azurite") as azure,
        FakeGcs() as gcs,
        gitea(tmp_path / "gitea") as forge,
        pypiserver(tmp_path / "index") as index,
    ):
        repository, stores = forge.repository(project.root), (azure.new_store(), gcs.new_store())
        settings = f"""{PLAIN_SETTINGS}{PUBLISH_TO_FOLDER}
[[publish]]
store = "{stores[0]}"
[[publish]]
store = "{stores[1]}"
[[publish]]
github = "{repository}"
api-url = "{forge.api_url}"
[[publish]]
index = "{index.url}"
channels = ["nightly", "stable"]
[history]
store = "{gcs.new_store()}"
"""
        env = {**azure.env(), **gcs.env(), **index.env, "GITHUB_TOKEN": forge.token}
        said = []

        def shiptank(*arguments):
            said.append(project.shiptank(*arguments, "--json", "--verbose", env=env))
            return said[-1].json

        def commit():
            project.commit({"shiptank.toml": settings})
            forge.push(repository, project.root)

        commit()
        shiptank("nightly", "--date", "2026-12-24", "--no-publish")
        assert len(shiptank("publish", "--dry-run")["would_publish"]) == 5
        assert not (azure.dump(stores[0]) or forge.dump(repository) or project.published.exists())
        assert len(shiptank("publish")["published"]) == 5
        assert shiptank("verify")["faults"] == []
        assert [release["draft"] for release in forge.dump(repository)] == [True]
        shiptank("publish", "--undraft")
        assert [release["draft"] for release in forge.dump(repository)] == [False]

        commit()
        shiptank("nightly", "--date", "2026-12-25")
        (by_hand,) = shiptank("rollback")["by_hand"]
        assert by_hand.startswith(index.url)
        assert b"20261224.1" in azure.dump(stores[0])["nightly.json"]
        assert len(shiptank("promote", "20261224.1", "--as", "1.2.0")["published"]) == 5

        written = [path.read_bytes() for path in files_under(project.root).values()]
        written += [*azure.dump(stores[0]).values(), *(outcome.text.encode() for outcome in said)]
        for secret in (KEY, PASSWORD, forge.token):
            assert not any(secret.encode() in data for data in written)


@pytest.mark.parametrize("days", [("2026-12-25", "2026-12-25"), ("2026-12-25", "2026-12-24")])
def test_two_publishers_that_race_never_mix_a_release(tmp_path, days):
    shared = tmp_path / "shared"
    settings = f'{PLAIN_SETTINGS}[[publish]]\nstore = "{shared}"\n'
    rivals = [TinyProject.plain(tmp_path / name, settings) for name in ("one", "two")]
    for rival, day in zip(rivals, days, strict=True):
        rival.commit({"src/tinylib/mark.py": f"NAME = {rival.root.name!r}\n"})
        rival.shiptank("nightly", "--no-publish", "--date", day)

    racing = [subprocess.Popen([SHIPTANK, "publish"], cwd=rival.root) for rival in rivals]
    codes = [process.wait() for process in racing]

    assert sorted(codes) == ([0, 2] if days[0] == days[1] else [0, 0])
    assert "20261225.1" in (shared / "nightly.json").read_text()
    assert (shared / "simple/nightly/iree/links.html").read_text().count("<a ") == codes.count(0)
    for rival, code in zip(rivals, codes, strict=True):
        if code == 0:
            assert (
                rival.shiptank("verify", "--run", rival.newest_run.name, "--json").json["faults"]
                == []
            )
        else:
            # A clone that lacks the last release's commit is refused as behind.
            rival.git("fetch", "--quiet", str(rivals[codes.index(0)].root))
            following = rival.shiptank("nightly", "--date", days[0], "--json")
            assert following.json["version"] == "20261225.2"


def test_the_same_version_with_other_bytes_is_refused(plain_project, tmp_path):
    other = plain_project.copy_to(tmp_path / "other")
    other.commit({"src/tinylib/more.py": ""})
    other.shiptank("nightly", "--no-publish", "--date", "2026-12-25")
    plain_project.shiptank("nightly", "--date", "2026-12-25")
    shutil.copytree(plain_project.published, other.published)

    assert "already has 20261225.1 with other bytes" in other.shiptank("publish", expect=2).stderr
    assert snapshot(other.published) == snapshot(plain_project.published)
