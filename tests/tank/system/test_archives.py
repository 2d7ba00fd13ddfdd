import stat
import struct
import zipfile

import pytest

from tank.system.archives import open_archive
from tank.system.errors import InputError

pytestmark = pytest.mark.fast


def write(path, *members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return path


def unpack_all(path, limit=None):
    with open_archive(path, "a.zip", limit) as archive:
        return {name: archive.unpack(name, path.parent).read_bytes() for name in archive.names}


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/x", "..\\x", "C:/x"])
def test_a_name_outside_the_folder_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="outside its folder"):
        unpack_all(write(tmp_path / "a.zip", (name, b"")))


def test_a_link_is_refused(tmp_path):
    link = zipfile.ZipInfo("model.onnx")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16

    with pytest.raises(InputError, match="is a link"):
        unpack_all(write(tmp_path / "a.zip", (link, b"elsewhere")))


def test_two_spellings_of_one_name_are_refused(tmp_path):
    with pytest.raises(InputError, match="twice"):
        unpack_all(write(tmp_path / "a.zip", ("a/b", b"1"), ("./a\\b", b"2")))


def test_a_method_that_unpacks_in_memory_is_refused(tmp_path):
    with pytest.raises(InputError, match="neither deflated nor stored"):
        unpack_all(write(tmp_path / "a.zip", ("a", b"1"), method=zipfile.ZIP_BZIP2))


def test_the_limit_is_for_all_members_together(tmp_path):
    path = write(tmp_path / "a.zip", ("d/", b""), ("d/a..b", bytes(600)), ("c", bytes(400)))

    assert unpack_all(path, 1000) == {"c": bytes(400), "d/a..b": bytes(600)}
    with pytest.raises(InputError, match="more than the limit of 999 bytes"):
        unpack_all(path, 999)


def test_a_header_that_understates_gets_no_more_written(tmp_path):
    path = write(tmp_path / "a.zip", ("a", bytes(10**7)))
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 10**7), struct.pack("<I", 10)))

    with pytest.raises(InputError, match="not a readable zip"):
        unpack_all(path, 1000)
    assert sum(file.stat().st_size for file in tmp_path.iterdir() if file != path) <= 1000
