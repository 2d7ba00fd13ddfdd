import json
import subprocess
import sys

import pytest

from release.manifest import Manifest
from tests.compatibility import raised_formats
from tests.compatibility.digests import digests
from tests.compatibility.stored_project import UNFINISHED, VALIDATED


@pytest.fixture
def stored(release):
    return json.loads((release / "digests.json").read_text())


@pytest.mark.fast
def test_stored_plans_and_records_keep_their_digests(project, stored):
    assert digests(project.root) == stored


@pytest.mark.fast
def test_a_stored_manifest_keeps_its_bytes(project):
    paths = list(project.published.glob("releases/*/manifest.json"))

    assert paths
    for path in paths:
        assert Manifest.read(path).encode() == path.read_bytes()


@pytest.mark.fast
def test_raising_one_format_changes_no_stored_digest_and_no_other_kind(project, stored):
    kinds = raised_formats.document_kinds()
    before = {kind: kind.FORMAT for kind in kinds}
    assert {"Plan", "Record", "Result", "Manifest"} <= {kind.__name__ for kind in kinds}

    for raised in kinds:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(raised, "FORMAT", 99)

            assert {kind: kind.FORMAT for kind in kinds} == {**before, raised: 99}
            assert raised.model_fields["format"].default == 1
            assert digests(project.root) == stored


def test_a_shiptank_with_every_format_raised_finishes_and_publishes_stored_runs(project):
    def later_shiptank(*arguments):
        command = [sys.executable, raised_formats.__file__, *arguments]
        subprocess.run(command, cwd=project.root, check=True)

    def format_of(version):
        manifest = project.published / "releases" / version / "manifest.json"
        return json.loads(manifest.read_text())["format"]

    later_shiptank("publish", "--run", UNFINISHED)
    later_shiptank("publish", "--run", VALIDATED, "--run-store", "../runs")

    assert format_of(UNFINISHED) < format_of(VALIDATED)
    assert "Upgrade shiptank" in project.shiptank("verify", expect=2).stderr
