"""One project whose cases fail for their first few tries, counted in files outside it."""

import pytest

from tests.support.projects import PUBLISH_TO_FOLDER, TANK_SETTINGS, TinyProject, write_case

HOOKS = """
import os
from pathlib import Path

import tinylib

def import_model(engine, case, model):
    tries = Path(os.environ["TRIES"], case.name)
    with tries.open("a") as file:
        print(os.getpid(), file=file)
    if len(tries.read_text().split()) <= int(case.name.split("_")[1]):
        raise RuntimeError("not this time")
    return engine.import_model(tinylib.prepare(model))
"""
KNOWN = """
format = 1

[failures."mine/known_9"]
stage = "import"
reason = "it always has"
"""


def tries(project, case):
    """The process of each."""
    return (project.root.parent / case).read_text().split()


def night(project, date, expect=0):
    env = {"TRIES": str(project.root.parent)}
    return project.shiptank("nightly", "--json", "--date", date, env=env, expect=expect)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    settings = TANK_SETTINGS + "[gate]\nretries = 2\n" + PUBLISH_TO_FOLDER
    project = TinyProject.plain(tmp_path_factory.mktemp("flaky") / "project", settings)
    for name in ("fails_0", "fails_2", "known_9"):
        write_case(project.root / "tank/cases" / name)
    project.commit({"tank/hooks.py": HOOKS, "tank/known_failures/iree.cpu.toml": KNOWN})
    return project


@pytest.fixture(scope="module")
def first(project):
    outcome = night(project, "2026-12-24")
    return outcome, {case: tries(project, case) for case in ("fails_0", "fails_2", "known_9")}


def test_a_case_that_passes_when_tried_again_is_flaky_and_not_plainly_passed(project, first):
    outcome, _ = first
    assert outcome.results()["iree/cpu mine/fails_2"] == ("flaky", None)
    assert outcome.results()["iree/cpu mine/fails_0"] == ("pass", None)
    notes = project.read("published/releases/20261224.1/notes.md").replace("\\", "")
    assert "mine/fails_2 on iree/cpu" in notes.split("## Flaky")[1]
    assert "not this time" in project.read(".shiptank/runs/20261224.1/summary.md")


def test_each_try_has_a_new_process_and_each_failure_keeps_its_log(project, first):
    assert len(set(first[1]["fails_2"])) == 3
    logs = (project.root / ".shiptank/runs/20261224.1/results").rglob("fails_2*.log")
    assert ["not this time" in log.read_text() for log in logs] == [True, True]


def test_a_pass_and_a_known_failure_are_tried_once(first):
    assert len(first[1]["fails_0"]) == len(first[1]["known_9"]) == 1


def test_failing_every_try_blocks_and_history_has_the_rate(project, first):
    write_case(project.root / "tank/cases/fails_3")
    project.commit()
    outcome = night(project, "2026-12-25", expect=1)

    assert outcome.results()["iree/cpu mine/fails_3"] == ("fail", "import")
    assert len(tries(project, "fails_3")) == 3
    assert project.shiptank("report", "flaky", "--json").json["cases"] == [
        {"case": "mine/fails_2", "lane": "iree/cpu", "flaky": 1, "runs": 2, "rate": 0.5}
    ]
