"""What a destination is known to refuse stops a run before it is saved."""

import pytest

from tests.support.quick_nights import QuickNights

pytestmark = pytest.mark.fast
INDEX = "https://index.invalid/"


def test_a_refused_run_is_not_saved_and_a_dry_run_shows_why(tmp_path):
    nights = QuickNights(tmp_path)
    project = nights.checkouts["a"]
    index = f'[[publish]]\nindex = "{INDEX}"\nchannels = "nightly"\nmax-file-size = "10B"\n'
    project.commit({"shiptank.toml": project.read("shiptank.toml") + index})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("release.destinations.kinds.index.IndexDestination.versions", lambda _: [])
        nights.run("nightly", "--no-publish")

        rehearsed = nights.run("publish", "--dry-run", "--json", expect=2).json
        refused = nights.run("publish", expect=2).text
        status = nights.run("status", "--json").json

    [sentence] = rehearsed["would_refuse"][INDEX]
    assert "the limit is 10B" in sentence and sentence in refused
    assert status["unfinished"] == [] and nights.pointer("one") is None
