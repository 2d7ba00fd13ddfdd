import pytest

from tests.support.projects import PLAIN_SETTINGS, TinyProject

SETTINGS = """
[backends.iree]

[[checks]]
name = "tests"
run = ["python", "-m", "pytest", "-q", "-rA", "--tb=no", "{home}tinylib/tests", "tests"]
requires = ["pytest"]
when = "installed"
"""
# The wheel leaves out tinylib.forgotten, tinylib.tests, and the package tinyextra.
PACKAGING = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "tiny-shiptank-test"
version = "1"
[tool.hatch.build.targets.wheel]
packages = ["{home}tinylib"]
exclude = ["forgotten.py", "tests"]
[tool.pytest.ini_options]
pythonpath = ["./{home}"]
"""
TESTS = """
import os, tinylib
def test_installed(): assert "site-packages" in os.path.realpath(tinylib.__file__)
def test_module(): import tinylib.forgotten
def test_package(): tinylib.later()
"""


def statuses(outcome):
    return {check["name"]: check["status"] for check in outcome.json["checks"]}


@pytest.mark.parametrize("home", ["", "src/"], ids=["flat", "src"])
def test_the_projects_tests_see_the_wheel_and_not_the_source(tmp_path, home):
    files = {
        "shiptank.toml": SETTINGS.format(home=home),
        "pyproject.toml": PACKAGING.format(home=home),
        f"{home}tinylib/__init__.py": "def later():\n    import tinyextra\n",
        f"{home}tinylib/forgotten.py": "",
        f"{home}tinylib/tests/test_inner.py": "def test_inner(): import tinylib\n",
        f"{home}tinyextra/__init__.py": "",
        "tests/test_outer.py": TESTS,
    }
    project = TinyProject.of(tmp_path, files)

    assert statuses(project.shiptank("nightly", "--json", expect=1))["tests"] == "fail"

    logs = "".join(log.read_text() for log in project.newest_run.rglob("*.log"))
    lines = [line.split() for line in logs.splitlines() if line.startswith(("PASSED", "FAILED"))]
    assert {words[1].partition("::")[2]: words[0] for words in lines} == {
        "test_installed": "PASSED",
        "test_inner": "PASSED",
        "test_module": "FAILED",
        "test_package": "FAILED",
    }


def test_a_failed_source_check_stops_the_build(tmp_path):
    checks = '[[checks]]\nname = "lint"\nrun = "echo E999 in lib.py; exit 1"\n'
    project = TinyProject.plain(tmp_path, PLAIN_SETTINGS + checks)

    assert "E999 in lib.py" in project.shiptank("nightly", expect=1).stdout
    assert not list(project.newest_run.rglob("*.whl"))


def test_advisory_checks_are_reported_and_do_not_block(tmp_path):
    checks = """
[[checks]]
run = ["no-such-linter"]
advisory = true
[[checks]]
run = "sleep 60"
when = "installed"
timeout = 0.2
advisory = true
[[checks]]
name = "meddler"
run = "rm -r src"
"""
    project = TinyProject.plain(tmp_path, PLAIN_SETTINGS + checks)

    outcome = project.shiptank("nightly", "--json")

    wanted = {"no-such-linter": "fail", "sleep": "fail", "meddler": "pass", "smoke": "pass"}
    assert wanted.items() <= statuses(outcome).items()
    assert "ran out of time" in outcome.stderr


def test_a_wheel_that_does_not_import_fails_its_install_check(plain_project):
    plain_project.commit({"src/tinylib/__init__.py": "import absent"})

    assert "No module named 'absent'" in plain_project.shiptank("build", expect=1).stdout
