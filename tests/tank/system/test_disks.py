import errno
from pathlib import Path

import pytest

from tank.system import processes
from tank.system.disks import raise_if_disk_full, unavailable
from tank.system.errors import UnavailableError

linux_only = pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")


@linux_only
def test_a_write_to_a_full_disk_names_the_file_and_its_disk(tmp_path):
    (tmp_path / "log").symlink_to("/dev/full")
    with pytest.raises(OSError) as raised:
        processes.run_logged(["echo"], tmp_path / "log")

    message = str(unavailable(raised.value))

    assert message.startswith(f"{tmp_path}/log: No space left on device. The disk mounted at /dev")


@linux_only
def test_a_copy_names_the_disk_that_it_wrote_to(tmp_path):
    error = OSError(errno.EDQUOT, "Disk quota exceeded", str(tmp_path), None, "/dev/new/file")

    assert "The disk mounted at /dev " in str(unavailable(error))


@linux_only
def test_a_childs_full_disk_is_the_fullest_that_it_used(tmp_path):
    raise_if_disk_full("it failed", "error: expected ';'", tmp_path)
    output = "ld: cannot write '/proc/a.so': No space left on device\nninja: stopped"

    with pytest.raises(UnavailableError, match=r"it failed: ld: .* mounted at /proc "):
        raise_if_disk_full("it failed", output, tmp_path)
