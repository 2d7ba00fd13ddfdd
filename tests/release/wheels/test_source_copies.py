"""What a check can import in the clone, once the wheel is installed."""

import subprocess
import sys
import zipfile
from importlib import metadata

import pytest

from release.wheels.source_copies import point_at_installed
from tests.support.projects import TinyProject
from tests.support.wheels import alter, make_wheel


@pytest.fixture
def clone(tmp_path):
    def prepared(files, shipped=None, keep=()):
        TinyProject(tmp_path / "source").write(files)
        wheel = make_wheel(tmp_path)
        alter(wheel, shipped or {})
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(tmp_path / "site")
        point_at_installed(tmp_path / "source", [wheel], tmp_path / "site", keep)
        return tmp_path / "source"

    return prepared


def refusal(folder, module):
    """Why it does not import there; empty if it does."""
    command = [sys.executable, "-S", "-c", f"import {module}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr


@pytest.mark.parametrize("file", ["sample/__init__.py", "sample.py", "renamed.py"])
def test_the_source_does_not_stand_in_for_an_empty_wheel(clone, file):
    source = clone({file: ""}, {"sample/__init__.py": None})

    assert "No wheel ships" in refusal(source, file.partition("/")[0].removesuffix(".py"))


def test_only_packages_that_serve_the_check_import_without_being_shipped(clone):
    names = ("sample", "second", "tools", "test_data", "helpers", "integration")
    files = {f"{name}/__init__.py": "" for name in names} | {"integration/test_a.py": ""}
    fixture = {"tests/demo/setup.py": "", "tests/demo/demo/__init__.py": ""}

    source = clone(files | fixture, keep=["helpers"])

    assert [name for name in names if refusal(source, name)] == ["second"]
    assert not refusal(source / "tests/demo", "demo")


def test_tests_in_a_package_survive_and_bring_no_subpackage_back(clone):
    inner = (
        "test_a.py",
        "tests/data.json",
        "tests/test_b.py",
        "lost/__init__.py",
        "lost/test_c.py",
    )
    files = {f"sample/{name}": "" for name in ("__init__.py", *inner)}

    source = clone(files, {"sample/tests/test_b.py": b""})

    assert [name for name in inner if (source / "sample" / name).exists()] == [*inner[:3]]
    assert not (source / "sample/lost").exists()


@pytest.mark.parametrize("home", ["source_code", "sample"])
def test_a_package_is_replaced_wherever_it_lies(clone, home):
    packaging = "sample/pyproject.toml" if home == "sample" else "pyproject.toml"
    source = clone({packaging: "", f"{home}/sample/__init__.py": "", f"{home}/tests/test_a.py": ""})

    assert (source / home / "sample").is_symlink()
    assert (source / packaging).exists()


def test_the_sources_old_metadata_does_not_answer_for_the_wheel(clone, tmp_path):
    source = clone({"sample.egg-info/PKG-INFO": "Name: sample\nVersion: 0.1\n"})

    found = metadata.distributions(name="sample", path=[str(source), str(tmp_path / "site")])

    assert [distribution.version for distribution in found] == ["1.0"]
