"""Upload times in the index."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

from uv import find_uv_bin

from release.manifest import TrackPass
from tests.support.stores import destination_at, handmade_release, publish


def night(top, day):
    release = handmade_release(top, f"2026010{day}.1", code=f"night = {day}")
    created = datetime(2026, 1, day, 4, tzinfo=UTC)
    return replace(release, manifest=release.manifest.with_(created=created))


def uv_picks(index, before):
    command = [find_uv_bin(), "pip", "compile", "--no-config", "--no-cache", "--no-header", "-"]
    command += ["--python", sys.executable, "--default-index", index.as_uri()]
    done = subprocess.run(
        [*command, "--exclude-newer", before], input="demo", text=True, capture_output=True
    )
    return done.stdout.strip() or None


def test_uv_gets_the_release_of_a_past_day_from_a_channel_and_from_a_track(tmp_path):
    place = destination_at("store", tmp_path)
    for release in (night(tmp_path, 1), night(tmp_path, 2)):
        publish(place, release)
        evidence = TrackPass(
            version=release.manifest.version,
            backend="iree",
            target="a100",
            files=release.manifest.backends["iree"].digests(),
            devices=(),
            results={},
            checks=(),
            waivers=(),
        )
        place.join_track(release, evidence)

    for name in ("nightly", "nightly-a100"):
        index = tmp_path / f"store/simple/{name}/iree"
        assert uv_picks(index, "2026-01-01T03:00:00Z") is None
        assert uv_picks(index, "2026-01-02T03:00:00Z") == "demo==20260101.1+iree"
        assert uv_picks(index, "2026-01-02T05:00:00Z") == "demo==20260102.1+iree"


def test_an_index_without_times_needs_no_repair_and_gets_them_with_the_next_release(tmp_path):
    place, index = destination_at("store", tmp_path), tmp_path / "store/simple/nightly/iree"
    publish(place, night(tmp_path, 1))
    listing = json.loads((index / "index.json").read_text())
    del listing["entries"][0]["upload_time"]
    (index / "index.json").write_text(json.dumps(listing))
    for page in index.rglob("*.html"):
        page.write_text(re.sub(r' data-upload-time="[^"]*"', "", page.read_text()))

    assert place.repair(write=False) == []
    publish(place, night(tmp_path, 2))

    assert uv_picks(index, "2026-01-02T03:00:00Z") == "demo==20260101.1+iree"
    assert place.repair(write=False) == []
