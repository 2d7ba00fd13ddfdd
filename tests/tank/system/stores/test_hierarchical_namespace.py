"""Azure accounts that have real folders."""

import pytest

from tank.system.stores import open_store
from tank.system.stores.transfers import in_parallel
from tests.support.hierarchical_azure import hierarchical
from tests.support.stores import destination_at, handmade_release, publish


@pytest.fixture
def account(azure, monkeypatch):
    with hierarchical(azure) as service:
        for name, value in service.env().items():
            monkeypatch.setenv(name, value)
        yield service


def test_a_folder_is_no_key(account, tmp_path):
    store = open_store(address := account.new_store(), tmp_path)
    store.put("a/b/file", b"x")
    store.delete("a/b")
    store.delete("a/b/")

    assert list(account.dump(address)) == ["a", "a/b", "a/b/file"]
    assert list(store.list()) == ["a/b/file"]
    assert (store.stat("a/b"), store.read("a/b")) == (None, None)


def test_a_folder_goes_with_its_last_file(account, tmp_path):
    store = open_store(address := f"{account.new_store()}/prefix", tmp_path)
    keys = [f"a/{n % 2}/{n}" for n in range(6)]
    in_parallel(lambda key: store.put(key, b"x"), [*keys, "b/kept"])

    in_parallel(store.delete, keys)

    assert list(account.dump(address)) == ["prefix", "prefix/b", "prefix/b/kept"]


def test_a_folder_that_was_left_empty_is_not_listed(account, tmp_path):
    store = open_store(account.new_store(), tmp_path)
    store.put("releases/1/iree/wheel", b"x")
    store.put("releases/2/iree/wheel", b"x")
    store.client.delete_blob("releases/1/iree/wheel")

    assert list(store.folders("releases")) == ["2"]


def test_the_latest_tank_follows_the_release_that_drops_a_model(account, tmp_path):
    destination = destination_at(address := account.new_store(), tmp_path)
    publish(destination, handmade_release(tmp_path, "1.0", {"a/model": b"1", "b/model": b"1"}))
    publish(destination, handmade_release(tmp_path, "2.0", {"a/model": b"2"}))

    stored = account.dump(address)
    latest = {name: data for name, data in stored.items() if name.startswith("tank/latest/")}
    assert latest == {"tank/latest/a": b"", "tank/latest/a/model": b"2"}
    assert b"demo-2.0" in stored["simple/nightly/iree/links.html"]
