import pytest

from release.project import Project
from release.starter.existing import write_settings
from tank.system.errors import InputError
from tests.support.projects import PYPROJECT, TinyProject


def test_the_written_settings_release_the_project_as_they_are(tmp_path):
    project = TinyProject.of(tmp_path, {"pyproject.toml": PYPROJECT, "src/tinylib/__init__.py": ""})

    project.shiptank("init")
    project.commit()
    project.shiptank("nightly", "--date=2026-12-25")

    assert list(project.published.rglob("tiny_shiptank_test-20261225.1-*.whl"))


def test_distributions_variables_version_files_and_tests_are_found(tmp_path):
    files = {
        "compiler/setup.py": 'setup(version=os.getenv("SHARK_PACKAGE_VERSION"))',
        "compiler/version.json": '{"package-version": "1.0"}',
        "runtime/pyproject.toml": PYPROJECT,
        "runtime/tinylib/__init__.py": 'schema = Schema(version="2")',
        "examples/setup.py": "",
        "tests/test_it.py": "",
    }
    TinyProject(tmp_path).write(files)

    write_settings(tmp_path)

    settings = Project.at(tmp_path).settings
    assert settings.backends["default"].paths == ("compiler", "runtime")
    assert settings.version.env == ("SHARK_PACKAGE_VERSION",)
    assert settings.version.write == ("compiler/version.json",)
    assert settings.checks[0].run == ("python", "-m", "pytest", "-q", "tests")


@pytest.mark.parametrize("file", ["shiptank.toml", "pyproject.toml"])
def test_settings_are_never_overwritten(tmp_path, file):
    (tmp_path / file).write_text("[tool.shiptank.backends.a]")
    with pytest.raises(InputError, match="already has settings"):
        write_settings(tmp_path)
