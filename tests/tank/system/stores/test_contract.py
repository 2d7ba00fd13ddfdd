"""What every store must do."""

import random

import pytest

from tank.history.store import History
from tank.system.errors import InputError
from tank.system.files import files_under, sha256_bytes
from tank.system.stores import open_store
from tank.system.stores.base import ABSENT, ConflictError, DamagedError
from tank.system.stores.transfers import in_parallel
from tests.support.projects import snapshot


@pytest.fixture(params=["folders", "google", "azure", "seaweed"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def store(service, tmp_path):
    return open_store(f"{service.new_store()}/some/prefix", tmp_path)


@pytest.mark.parametrize("size", [0, 5, 2**20, 9 * 2**20 + 1])
def test_a_file_comes_back_as_it_was_put_or_copied(store, tmp_path, size):
    data = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(data)

    store.put("a/file", tmp_path / "file")
    store.copy("a/file", "b/copy")
    store.download("b/copy", tmp_path / "back")

    assert (tmp_path / "back").read_bytes() == store.read("a/file") == data
    for key in ("a/file", "b/copy"):
        assert (store.stat(key).size, store.stat(key).sha256) == (size, sha256_bytes(data))
    assert store.digest("b/copy") == sha256_bytes(data)


def test_a_reader_can_go_on_from_where_another_stopped(store):
    store.put("model", b"0123456789")
    with store.open("model") as stream:
        stream.seek(6)
        assert stream.read() == b"6789"


def test_odd_characters_in_a_key_stay_as_they_are(store):
    key = "a b/demo-1+iree%2B#?é.whl"
    store.put(key, b"x")
    store.copy(key, f"{key}2")

    assert list(store.list()) == [key, f"{key}2"]
    assert list(store.folders("")) == ["a b"]
    assert store.read(f"{key}2") == b"x"


def test_a_missing_key_is_no_error_until_it_is_opened_or_copied(store):
    assert (store.stat("no"), store.read("no"), store.digest("no")) == (None, None, None)
    assert [*store.list("no"), *store.folders("no")] == []
    store.delete("no/such")
    with pytest.raises(FileNotFoundError):
        store.open("no")
    with pytest.raises(FileNotFoundError):
        store.copy("no", "other")


def test_listing_goes_through_every_page_and_stays_in_its_folder(store):
    keys = [f"top/{n:02}/file" for n in range(17)]
    in_parallel(lambda key: store.put(key, b"x"), [*keys, "top/loose", "top2/other"])
    store.delete(keys.pop())

    assert list(store.list("top")) == [*keys, "top/loose"]
    assert list(store.folders("top")) == [f"{n:02}" for n in range(16)]


@pytest.mark.parametrize("size", [1, 9 * 2**20])
def test_a_conditional_write_needs_the_current_token(store, size):
    store.put("key", b"1" * size, if_match=ABSENT)
    first = store.stat("key").token
    store.put("key", b"2" * size, if_match=first)

    for key, stale in (("key", first), ("key", ABSENT), ("other", first)):
        with pytest.raises(ConflictError):
            store.put(key, b"2" * size, if_match=stale)
    assert (store.read("key"), store.stat("other")) == (b"2" * size, None)


def test_racing_writers_lose_no_change(store):
    def append(n):
        store.update("key", lambda old: (old or b"") + bytes([n]))

    in_parallel(append, range(16))

    assert sorted(store.read("key")) == list(range(16))


def test_racing_uploads_of_one_key_never_mix(store):
    contents = [bytes([n]) * 3 * 2**20 for n in range(3)]

    in_parallel(lambda data: store.put("key", data), contents)

    assert store.read("key") in contents
    assert store.stat("key").sha256 == store.digest("key")


def test_writing_beside_a_delete_succeeds(store):
    def come_and_go(n):
        store.put(f"a/b/{n}", b"x")
        store.delete(f"a/b/{n}")

    in_parallel(come_and_go, range(24))

    assert [*store.list(), *store.folders("")] == []


@pytest.mark.parametrize("size", [1, 2 * 2**20])
def test_bytes_with_another_digest_are_neither_written_nor_downloaded(store, tmp_path, size):
    store.put("key", b"old")

    with pytest.raises(DamagedError):
        store.put("key", b"x" * size, sha256=sha256_bytes(b"new"))
    with pytest.raises(DamagedError):
        store.download("key", tmp_path / "back", sha256_bytes(b"new"))
    assert store.read("key") == b"old"
    assert not (tmp_path / "back").exists()


@pytest.mark.parametrize("key", ["../out", "/out", "a/../../out"])
def test_a_key_cannot_leave_the_store(store, key):
    with pytest.raises(InputError, match="points outside"):
        store.put(key, b"x")


def test_checking_for_access_leaves_nothing(service, tmp_path):
    open_store(address := service.new_store(), tmp_path).check_permissions()

    assert service.dump(address) == {}


def test_the_history_saves_and_restores_a_run(store, tmp_path):
    (tmp_path / "run").mkdir()
    for n in range(12):
        (tmp_path / f"run/{n}").write_text(str(n % 5))

    saved = History(store).save("1", "plan", files_under(tmp_path / "run"))
    History(store).restore(saved, tmp_path / "back")

    assert snapshot(tmp_path / "back") == snapshot(tmp_path / "run")
