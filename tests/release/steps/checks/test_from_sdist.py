"""A source distribution goes out only if a wheel that is built from it passes."""

import tarfile

import pytest

from release.wheels.sdists import read_sdist, unpack
from tank.system.errors import FailedError
from tests.support.projects import PLAIN_SETTINGS, PUBLISH_TO_FOLDER, PYPROJECT, TinyProject
from tests.support.pypiserver import pypiserver

SETTINGS = PLAIN_SETTINGS.replace("iree]", 'iree]\nsdist = true\nlabel = ""') + PUBLISH_TO_FOLDER
NIGHTLY = "20260102.1"


def test_an_sdist_is_listed_made_again_by_a_promotion_and_uploaded(tmp_path):
    with pypiserver(tmp_path / "index") as server:
        settings = f'{SETTINGS}[[publish]]\nindex = "{server.url}"\n'
        project = TinyProject.plain(tmp_path / "project", settings)

        project.shiptank("nightly", "--date", "2026-01-02", env=server.env)
        project.shiptank("promote", NIGHTLY, "--as", "1.3.0", env=server.env)

    page = project.read("published/simple/nightly/iree/tiny-shiptank-test/index.html")
    assert f"tiny_shiptank_test-{NIGHTLY}.tar.gz#sha256=" in page
    assert ".tar.gz" in project.read(f"published/releases/{NIGHTLY}/notes.md")
    sdist = server.packages / "tiny_shiptank_test-1.3.0.tar.gz"
    assert (
        sdist.read_bytes() == (project.published / "releases/1.3.0/iree" / sdist.name).read_bytes()
    )
    assert 'version = "1.3.0"' in (unpack(sdist, tmp_path) / "pyproject.toml").read_text()


def test_an_sdist_that_lacks_a_file_blocks_a_night_and_a_local_validation(tmp_path):
    project = TinyProject.plain(tmp_path / "project", SETTINGS)
    project.commit(
        {
            "src/tinylib/__init__.py": "from . import kernels\n",
            "src/tinylib/kernels.py": "",
            "pyproject.toml": PYPROJECT + '[tool.flit.sdist]\nexclude = ["src/tinylib/kernels.py"]',
        }
    )

    blocked = project.shiptank("nightly", expect=1).stdout

    assert '"build from the sdist (iree)" failed: its wheel fails "install on Python' in blocked
    assert not list(project.published.rglob("*.whl"))
    dist = sorted((project.newest_run / "wheels/iree").iterdir())
    assert "build from the sdist" in project.shiptank("validate", *dist, expect=1).stdout
    (alone,) = (path for path in dist if path.suffix == ".gz")
    assert "kernels" in project.shiptank("validate", alone, expect=1).stdout


@pytest.mark.fast
@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"a-1.0/setup.py": ""}, "has no a-1.0/PKG-INFO"),
        ({"a-1.0/PKG-INFO": "Name: a\nVersion: 2.0\n"}, "says in its PKG-INFO that it is a 2.0"),
        ({"a-1.0/PKG-INFO": "Name: a\nVersion: 1.0\n", "../outside": ""}, "cannot be unpacked"),
    ],
)
def test_a_bad_archive_is_refused_with_its_cause(tmp_path, members, said):
    path = tmp_path / "a-1.0.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for name, text in members.items():
            (tmp_path / "member").write_text(text)
            archive.add(tmp_path / "member", name)

    with pytest.raises(FailedError, match=said):
        unpack(read_sdist(path).path, tmp_path / "into/deeper")
