import os
import platform
import sys

import filelock
import pytest

from tank.system.errors import UnavailableError
from tank.system.locks import lock_or_fail


@pytest.mark.fast
def test_a_locks_message_names_its_holder_without_secrets(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["bin/shiptank", "nightly", "https://me:hunter2@host"])

    def lock():
        return lock_or_fail(filelock.FileLock(tmp_path / "lock"), "building")

    with lock():
        for _ in range(2):
            with pytest.raises(UnavailableError) as raised, lock():
                pass

    holder = f"`shiptank nightly https://***@host`, process {os.getpid()} on {platform.node()}"
    assert f"is building: {holder}, since 2" in str(raised.value)
