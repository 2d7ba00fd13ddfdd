import random

import pytest

from tank.sources.locations import Location
from tank.system import partial_download
from tank.system.errors import UnavailableError
from tank.system.files import files_under, sha256_bytes
from tests.support.file_server import file_server

PIECE = 2**16
DATA, OTHER = (random.Random(seed).randbytes(10 * PIECE) for seed in (1, 2))


@pytest.fixture
def host():
    with file_server() as server:
        server.files["/w"] = DATA
        yield server


def fetch(host, cache, data=DATA):
    at = Location.model_validate({"url": f"{host.url}/w", "sha256": sha256_bytes(data)})
    return cache.blob(at.fetch(cache)).read_bytes()


def interrupt(host, cache):
    host.break_after, host.then_down = 4 * PIECE, True
    with pytest.raises(UnavailableError):
        fetch(host, cache)
    host.break_after, host.then_down, host.down, host.asked = None, False, False, []


def ranges(host):
    return [headers.get("Range") for _, headers in host.asked]


def test_a_download_goes_on_for_as_long_as_it_gets_further(host, cache):
    host.break_after = PIECE

    assert fetch(host, cache) == DATA
    assert ranges(host) == [None, *(f"bytes={n * PIECE}-" for n in range(1, 10))]


def test_the_next_run_asks_only_for_the_rest_and_shows_progress(host, cache, capsys, monkeypatch):
    interrupt(host, cache)
    monkeypatch.setattr(partial_download, "LARGE_DOWNLOAD", PIECE)

    assert fetch(host, cache) == DATA
    assert ranges(host) == [f"bytes={4 * PIECE}-"]
    assert f"download {host.url}/w: 1 of 1 MB" in capsys.readouterr().err
    assert files_under(cache.root / "tmp") == {}


@pytest.mark.parametrize("careless", [False, True])
def test_a_file_that_changed_meanwhile_is_not_spliced(host, cache, careless):
    interrupt(host, cache)
    host.files["/w"], host.ignores_if_range = OTHER, careless

    assert fetch(host, cache, OTHER) == OTHER
    assert len(host.asked) == 1 + careless


def test_a_kept_part_that_was_damaged_is_caught_by_the_digest(host, cache):
    interrupt(host, cache)
    (kept,) = cache.root.glob("tmp/download-*/file")
    kept.write_bytes(bytes(4 * PIECE))

    assert fetch(host, cache) == DATA
    assert ranges(host) == [f"bytes={4 * PIECE}-", None]


def test_a_weak_tag_is_not_resumed_from_and_the_retries_end(host, cache):
    host.tag, host.break_after = 'W/"1"', PIECE

    with pytest.raises(UnavailableError):
        fetch(host, cache)
    assert set(ranges(host)) == {None}


@pytest.fixture
def hub(host, tmp_path, monkeypatch):
    from huggingface_hub import constants

    template = host.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    host.files["/org/net/resolve/main/w"] = DATA
    return Location.model_validate({"hub": "org/net", "file": "w", "sha256": sha256_bytes(DATA)})


def test_the_hub_gets_the_token_and_its_cache_gets_no_copy(hub, host, cache, tmp_path):
    assert cache.blob(hub.fetch(cache)).read_bytes() == DATA
    assert [headers["Authorization"] for _, headers in host.asked] == ["Bearer hf_made_up"]
    assert not (tmp_path / "hub").exists()


@pytest.mark.parametrize(("held", "requests"), [(DATA, 0), (OTHER, 1)], ids=["same", "stale"])
def test_the_hubs_cache_serves_if_it_has_those_bytes(hub, host, cache, tmp_path, held, requests):
    for name, data in {"refs/main": b"abc", "snapshots/abc/w": held}.items():
        (path := tmp_path / "hub/models--org--net" / name).parent.mkdir(parents=True)
        path.write_bytes(data)

    assert cache.blob(hub.fetch(cache)).read_bytes() == DATA
    assert len(host.asked) == requests
