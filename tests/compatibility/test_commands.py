"""Today's commands, on a project that a released shiptank left with its work half done.

Its runs are locked for the Python that wrote them, 3.11, so the machine needs that one.
"""

import json
import zipfile

import pytest

from tests.compatibility import stored_project
from tests.compatibility.stored_project import (
    PUBLISHED,
    STABLE,
    UNFINISHED,
    VALIDATED,
    WITHDRAWN,
)
from tests.support.projects import snapshot

OUTCOMES = {
    "data": ["passed"],
    "mine": ["passed", "known failure"],
    "sweeps": ["passed", "passed"],
}


@pytest.fixture(scope="module")
def used(release, tmp_path_factory):
    project = stored_project.unpack(release, tmp_path_factory.mktemp("used"))

    def shiptank(arguments, expect):
        return project.shiptank(*arguments, expect=expect).json

    return project, stored_project.use_every_command(project, shiptank)


@pytest.fixture
def answers(used):
    return used[1]


def outcomes(answer):
    found = {}
    for result in answer["results"]:
        if result["outcome"] != "skipped":
            found.setdefault(result["suite"], []).append(result["outcome"])
    return found


def pointer(project, channel):
    return json.loads((project.published / f"{channel}.json").read_text())["version"]


def wheel_of(project, version):
    (wheel,) = project.published.glob(f"releases/{version}/iree/*.whl")
    return wheel


def test_no_released_json_key_is_missing(release, answers):
    released = (release / "json_keys.txt").read_text().splitlines()

    assert sorted(set(released) - set(stored_project.json_keys(answers))) == []


def test_an_unfinished_release_is_finished_from_the_history_alone(project):
    built = project.root / ".shiptank/runs" / UNFINISHED
    frozen = snapshot(built / "release/files")
    (project.root / ".shiptank/runs").rename(project.root.parent / "lost")
    assert pointer(project, "nightly") == PUBLISHED

    done = project.shiptank("publish", "--json").json

    assert (done["version"], done["verdict"]) == (UNFINISHED, "passed")
    assert pointer(project, "nightly") == UNFINISHED
    assert frozen.items() <= snapshot(project.published / "releases" / UNFINISHED).items()


def test_a_validated_run_is_published_on_its_stored_results(used, project):
    after, answers = used
    results = f".shiptank/runs/{VALIDATED}/results"
    (built,) = project.root.glob(f".shiptank/runs/{VALIDATED}/wheels/iree/*.whl")

    assert outcomes(answers["gate"]) == outcomes(answers["publish"]) == OUTCOMES
    assert snapshot(after.root / results) == snapshot(project.root / results)
    assert wheel_of(after, VALIDATED).read_bytes() == built.read_bytes()


def test_a_run_in_a_run_store_passes_on_another_host(project):
    (project.root / ".shiptank/runs").rename(project.root.parent / "lost")

    judged = project.shiptank("gate", "--run-store", "../runs", "--json").json

    assert (judged["version"], outcomes(judged)) == (VALIDATED, OUTCOMES)


def test_a_published_release_verifies_and_installs(answers):
    assert answers["verify"]["faults"] == []
    assert [each["backend"] for each in answers["verify"]["installs"]] == ["iree"]


def test_a_published_nightly_is_promoted_with_its_code_unchanged(used):
    project, answers = used

    def code(version):
        with zipfile.ZipFile(wheel_of(project, version)) as wheel:
            return wheel.read("tinylib/__init__.py")

    assert outcomes(answers["promote"]) == OUTCOMES
    assert pointer(project, "stable") == STABLE
    assert code(STABLE) == code(PUBLISHED)


def test_a_rollback_returns_to_a_stored_release(used):
    project, answers = used

    assert answers["rollback"]["withdrawn"] == [VALIDATED, UNFINISHED]
    assert pointer(project, "nightly") == PUBLISHED


def test_a_stored_rollback_still_bars_its_release(project):
    refused = project.shiptank("promote", WITHDRAWN, "--as", STABLE, expect=1)

    assert "rolled back" in refused.stderr
    assert not (project.published / "stable.json").exists()


def test_no_stored_release_or_record_is_rewritten(used, project):
    kept = ("attempts", "details", "saved", "finished", "blobs", "withdrawn")
    folders = [f"published/releases/{PUBLISHED}", *(f".shiptank/history/{name}" for name in kept)]

    for folder in folders:
        before = snapshot(project.root / folder)
        assert before
        assert before.items() <= snapshot(used[0].root / folder).items()


def test_the_stored_baseline_and_benchmarks_are_found(answers):
    assert answers["report baseline"]["baseline"] == PUBLISHED
    assert [row["base_ms"] for row in answers["bench comment"]["regressed"]] == [10]


def test_stored_sweep_vectors_keep_their_ids_and_results(answers):
    details = answers["sweep query: detail"]["details"]

    assert not answers["sweep generate"]["changed"]
    # The second is the vector that its module calls invalid.
    assert [row["result"]["status"] for row in details] == ["pass", "skip", "pass"]


def test_migrating_again_leaves_a_stored_bundle_as_it_is(project):
    project.shiptank("bundle", "migrate", "mine", "--gtest_filter", "*.add", "--skip-hopd")

    assert project.git("ls-files", "tank/bundles")
    assert project.git("status", "--porcelain") == ""
