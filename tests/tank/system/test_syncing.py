import os

import pytest

from tank.system.files import write_atomic
from tank.system.stores.folder import FolderStore
from tank.system.stores.transfers import in_parallel
from tests.support.plans import make_plan

pytestmark = pytest.mark.fast


@pytest.fixture
def syncs(monkeypatch):
    """How often a file or folder has been synced. `syncs.inodes` has them all, in order."""

    def syncs(path):
        return syncs.inodes.count(path.stat().st_ino)

    syncs.inodes = []
    monkeypatch.setattr(os, "fsync", lambda handle: syncs.inodes.append(os.fstat(handle).st_ino))
    return syncs


def test_a_plan_is_synced_with_each_new_folder_on_the_way_to_it(tmp_path, syncs):
    plan = tmp_path / "runs/1/plan.json"

    make_plan().write(plan)

    assert [syncs(path) for path in (plan, *plan.parents[:3])] == [1, 1, 1, 1]
    assert syncs.inodes[-2:] == [plan.stat().st_ino, plan.parent.stat().st_ino]


def test_the_cache_and_plain_files_are_not_synced(tmp_path, cache, syncs):
    write_atomic(tmp_path / "scratch", "text")
    cache.add_file(tmp_path / "scratch")
    cache.add_bytes(b"blob")

    assert syncs.inodes == []


def test_a_store_syncs_each_file_and_a_batchs_folder_once(tmp_path, syncs):
    store = FolderStore(tmp_path)

    in_parallel(lambda number: store.put(f"model/{number}", b"data"), range(20))

    assert [syncs(path) for path in (tmp_path / "model").iterdir()] == [1] * 20
    assert (syncs(tmp_path / "model"), syncs(tmp_path)) == (1, 1)
    store.put("pointer", b"1")
    assert syncs(tmp_path) == 2
    store.delete("pointer")
    assert syncs(tmp_path) == 3
