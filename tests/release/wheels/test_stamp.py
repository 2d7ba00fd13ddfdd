import zipfile

import pytest

from release.wheels.audit import read_valid_wheel
from release.wheels.dependencies import pinned
from release.wheels.stamp import stamp
from tank.model.lock import Lock, Pin
from tests.support.wheels import make_wheel, members

pytestmark = pytest.mark.fast


def test_stamping_keeps_everything_else_byte_for_byte(tmp_path):
    script = zipfile.ZipInfo("sample-1.0.data/scripts/tool", (2020, 2, 2, 2, 2, 2))
    script.external_attr = 0o100755 << 16
    files = {script: "#!python\r\n", "sample/é, b.bin": bytes(range(256))}
    files["sample-1.0.dist-info/RECORDS.md"] = "Not the RECORD"
    head = ["Author: Zoë", "License: one\n        two", 'Requires-Dist: Core>=1; extra == "x"']
    old = make_wheel(tmp_path, files=files, head=head)

    new = stamp(read_valid_wheel(old), tmp_path / "out", "2+a", {"core": "2+a"}, ["numpy==2.0"])

    assert str(read_valid_wheel(new).version) == "2+a"
    wanted = {name.replace("sample-1.0", "sample-2+a"): data for name, data in members(old).items()}
    info, got = "sample-2+a.dist-info", members(new)
    wanted[f"{info}/RECORD"] = got[f"{info}/RECORD"]
    wanted[f"{info}/METADATA"] = (
        wanted[f"{info}/METADATA"]
        .replace(b"\nVersion: 1.0", b"\nVersion: 2+a")
        .replace(b'>=1; extra == "x"\n', b'==2+a; extra == "x"\nRequires-Dist: numpy==2.0\n')
    )
    assert got == wanted
    with zipfile.ZipFile(new) as archive:
        kept = archive.getinfo("sample-2+a.data/scripts/tool")
    assert (kept.external_attr, kept.date_time) == (script.external_attr, script.date_time)


def test_pins_have_markers_only_where_the_pythons_resolved_differently():
    locks = [
        Lock(python=py, wanted=(), pins=(Pin(name="a", version=a), Pin(name="b", version="5")))
        for py, a in (("3.10", "1"), ("3.12", "2"))
    ]

    assert pinned(["a[x]>=1", "b"], locks) == [
        'a[x]==1; python_version == "3.10"',
        'a[x]==2; python_version == "3.12"',
        "b==5",
    ]
