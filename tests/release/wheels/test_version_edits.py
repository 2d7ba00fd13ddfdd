import pytest

from release.wheels.audit import read_valid_wheel
from release.wheels.difference import differences
from release.wheels.stamp import stamp
from release.wheels.version_edits import WrittenFile, version_edits
from tank.model.plan import VersionEdit
from tests.support.wheels import make_wheel, members

pytestmark = pytest.mark.fast

NIGHTLY, STABLE = "1.3.0rc2026122501", "1.3.0"
INIT = f'"""Café"""\nIREE = "{NIGHTLY}"\n__version__ = "@"\nALSO = "{NIGHTLY}"\n'
GENERATED = "__version__ = '{}'\n__version_tuple__ = {}\n"
UNTOUCHED = {
    "sample/other/__init__.py": f'__version__ = "{NIGHTLY}"\n',
    "sample/core.bin": f"\0{NIGHTLY}\0",
}


@pytest.fixture
def old(tmp_path):
    files = {
        "sample/__init__.py": INIT.replace("@", NIGHTLY),
        "sample/_version.py": GENERATED.format(NIGHTLY, (1, 3, 0, "rc2026122501")),
    }
    return read_valid_wheel(make_wheel(tmp_path, version=NIGHTLY, files=files | UNTOUCHED))


def found_in(wheel):
    texts = (INIT.replace("@", version).encode() for version in (NIGHTLY, STABLE))
    written = WrittenFile("__init__.py", *texts)
    return version_edits(wheel, STABLE, [written], ["src/sample/_version.py"])


def stamped(wheel, edits):
    return read_valid_wheel(stamp(wheel, wheel.path.parent / "new", STABLE, {}, (), edits))


def test_only_the_places_that_were_given_the_version_get_the_stable_one(old):
    new = stamped(old, found_in(old))

    texts = {name: data.decode() for name, data in members(new.path).items()}
    assert texts["sample/__init__.py"] == INIT.replace("@", STABLE)
    assert texts["sample/_version.py"] == GENERATED.format(STABLE, (1, 3, 0))
    assert UNTOUCHED.items() <= texts.items()
    assert differences(old, new, siblings=(), edits=found_in(old)) == []


def test_the_proof_allows_the_listed_edits_no_more_and_no_fewer(old):
    edits = found_in(old)
    another = edits[0].with_(offset=INIT.encode().index(NIGHTLY.encode()))

    for made in ([*edits, another], edits[1:]):
        assert differences(old, stamped(old, made), siblings=(), edits=edits) == [edits[0].member]


@pytest.mark.parametrize(
    ("offset", "before", "after"),
    [(1, NIGHTLY, "1.3.1"), (1, NIGHTLY, "1.3.0;"), (0, NIGHTLY, STABLE), (1, "1", STABLE)],
)
def test_a_listed_edit_that_is_not_of_the_version_proves_nothing(old, offset, before, after):
    edits = [VersionEdit(member="sample/core.bin", offset=offset, old=before, new=after)]

    assert differences(old, stamped(old, edits), siblings=(), edits=edits) == ["sample/core.bin"]
