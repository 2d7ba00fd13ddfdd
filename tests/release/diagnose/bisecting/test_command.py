"""One tiny project, a good night and then a blocked one, through the real command.

Its hooks do the work with its own wheel and `tinydep`, so that no compiler need be installed.
"""

import json
import os
import signal
import subprocess
import time

import pytest

from tests.release.wheels.samples import make_wheel
from tests.support.command import SHIPTANK
from tests.support.projects import PUBLISH_TO_FOLDER, TinyProject, snapshot, write_case

SETTINGS = """
[backends.iree]
requires = ["iree-base-runtime==3.14.0", "tinydep"]
find-links = ["{links}"]
hooks = "tank/hooks.py"

[suites.mine]
kind = "folder"
path = "tank/cases"

[gate]
diagnose = true
"""
HOOKS = """
import tinylib

def import_model(model):
    return model

def compile(mlir):
    return mlir

def load():
    return None

def invoke(inputs):
    return [tinylib.add(*inputs)]
"""
LIBRARY = "src/tinylib/__init__.py"
SOUND = "import tinydep\n\ndef add(a, b):\n    return a + b + tinydep.ERROR\n"
HANGS = "import pathlib, time\npathlib.Path({!r}).touch()\ntime.sleep(600)\n"


def release(links, version, error=0, head=()):
    make_wheel(
        links, "tinydep", version, files={"tinydep/__init__.py": f"ERROR = {error}"}, head=head
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    top = tmp_path_factory.mktemp("bisect")
    release(top / "links", "1.0")
    settings = SETTINGS.format(links=top / "links") + PUBLISH_TO_FOLDER
    project = TinyProject.plain(top / "project", settings)
    write_case(project.root / "tank/cases/add")
    project.commit({"tank/hooks.py": HOOKS, LIBRARY: SOUND})
    good = project.shiptank("nightly", "--date", "2026-12-24", "--json")
    assert good.json["diagnoses"] == []
    return project


@pytest.fixture(scope="module")
def blocked(project):
    """A harmless upgrade, and three commits: one that does not build, its repair, and the fault."""
    pyproject, published = project.read("pyproject.toml"), snapshot(project.published)
    release(project.root.parent / "links", "1.1")
    project.commit(
        {"pyproject.toml": pyproject.replace('"tinylib"', '"absent"')}, "Break the build"
    )
    project.commit({"pyproject.toml": pyproject}, "Mend the build")
    project.commit({"tank/hooks.py": HOOKS.replace("*inputs", "0, inputs[1]")}, "Drop <b>one</b>")
    outcome = project.shiptank("nightly", "--date", "2026-12-25", "--json", expect=1)
    assert snapshot(project.published) == published
    return outcome


def test_a_blocked_night_names_the_commit_in_its_summary(project, blocked):
    [diagnosis] = blocked.json["diagnoses"]
    commits = [project.git("rev-parse", name) for name in ("HEAD~", "HEAD")]
    assert [diagnosis["last_good"], diagnosis["first_bad"]] == commits
    assert diagnosis["culprits"][0]["notes"] == ["Changed with it: the hooks."]
    summary = (project.newest_run / "summary.md").read_text()
    assert f"```\nFirst bad commit: {commits[1][:10]} Drop <b>one</b>\n" in summary
    assert json.loads((project.newest_run / "verdict.json").read_text())["diagnoses"] == [diagnosis]


def test_bisect_reuses_the_nights_builds_and_changes_nothing_of_the_users(project, blocked):
    project.write({LIBRARY: "half typed", "notes.txt": "mine"})
    before = snapshot(project.root)
    outcome = project.shiptank("bisect", "add")
    assert snapshot(project.root) == before
    project.git("checkout", "--", LIBRARY)
    (project.root / "notes.txt").unlink()

    assert "a commit broke it" in outcome.stdout
    assert f"First bad commit: {project.git('rev-parse', 'HEAD')[:10]}" in outcome.stdout
    assert blocked.json["diagnoses"][0]["builds"] == 2
    assert "0 builds" in outcome.stdout


def test_a_commit_that_does_not_build_is_no_end(project, blocked):
    outcome = project.shiptank("bisect", "add", "--good", "HEAD", "--bad", "HEAD~2", expect=1)
    assert "cannot be an end of the search: the build" in outcome.stderr


def test_a_shallow_clone_is_told_how_to_get_the_good_commit(project, blocked, tmp_path):
    project.git("clone", "--quiet", "--depth=1", project.root.as_uri(), tmp_path / "clone")
    (tmp_path / "clone/.shiptank").symlink_to(project.root / ".shiptank")
    outcome = TinyProject(tmp_path / "clone").shiptank("bisect", "add", "--json", expect=1)
    assert outcome.json["first_bad"] is None
    assert "git fetch --unshallow" in outcome.json["why"]


def fresh(tmp_path, more=""):
    """A project that has had no night."""
    project = TinyProject.plain(tmp_path / "project", SETTINGS.format(links="../links") + more)
    write_case(project.root / "tank/cases/add")
    project.commit({"tank/hooks.py": HOOKS, LIBRARY: SOUND})
    return project


def test_releases_are_searched_with_no_night_and_one_that_does_not_install_is_named(tmp_path):
    project, links = fresh(tmp_path), tmp_path / "links"
    release(links, "1.0")
    release(links, "1.1", head=["Requires-Dist: tinydep-missing @ file:///nowhere/t-1.tar.gz"])
    release(links, "1.2", error=1)
    ends = ("--package", "TinyDep", "--good", "1.0", "--bad", "1.2")
    found = project.shiptank("bisect", "add", *ends, "--json").json

    assert (found["last_good"], found["first_bad"], found["builds"]) == ("1.0", "1.2", 1)
    assert (found["conclusion"], found["culprits"][0]["candidates"]) == ("narrowed", ["1.1", "1.2"])
    assert not (project.root / ".shiptank").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--package", "tinydap", "--good", "1.0"], 'Did you mean "tinydep"?'),
        (["--package", "tinydep", "--good", "HEAD"], '"HEAD" is no version'),
        (["--good", "3.5.0"], "add --package NAME"),
    ],
)
def test_a_mistaken_end_is_refused_before_anything_runs(project, blocked, arguments, words):
    outcome = project.shiptank("bisect", "add", *arguments, expect=2)
    assert words in outcome.stderr
    assert "  bad " not in outcome.stderr


def test_a_diagnosis_out_of_time_keeps_the_verdict_and_says_how_to_go_on(project, tmp_path):
    copy, links = project.copy_to(tmp_path / "copy"), tmp_path / "links"
    for version in ("2.0", "2.1"):
        release(links, version, error=1)
    settings = copy.read("shiptank.toml").replace("[gate]", "[gate]\ndiagnose-timeout = 0.05")
    settings = settings.replace("find-links = [", f'find-links = ["{links}", ')
    copy.commit({"shiptank.toml": settings, "tank/hooks.py": HOOKS})
    night = copy.shiptank("nightly", "--date", "2026-12-26", expect=1).stdout
    assert night.startswith("BLOCKED 20261226.1: 1 new failure")

    command = night.split("ran out. To go on: shiptank ")[1].splitlines()[0]
    found = copy.shiptank(*command.split(), "--json").json
    assert (found["kind"], found["first_bad"]) == ("release", "2.0")


def test_ctrl_c_tells_what_is_known_so_far(project, blocked, tmp_path):
    copy, hanging = project.copy_to(tmp_path / "copy"), tmp_path / "hanging"
    bad = copy.read("tank/hooks.py")
    commits = [copy.commit({"tank/hooks.py": h}) for h in (HOOKS, HANGS.format(str(hanging)), bad)]
    command = [SHIPTANK, "bisect", "add", "--good", commits[0], "--json"]
    with subprocess.Popen(command, cwd=copy.root, stdout=subprocess.PIPE) as process:
        while not hanging.exists() and process.poll() is None:
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGINT)
        found = json.load(process.stdout)
    assert (process.returncode, found["conclusion"]) == (130, "unfinished")
    assert found["culprits"][0]["candidates"] == commits[1:]
