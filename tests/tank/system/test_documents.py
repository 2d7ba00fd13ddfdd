import pytest

from tank.model.plan import Plan
from tank.system.documents import Document
from tank.system.errors import InputError
from tests.support.plans import make_plan

pytestmark = pytest.mark.fast


def test_a_stored_value_comes_back_with_the_same_digest():
    plan = make_plan()
    assert Plan.parse(plan.encode(), "plan.json").digest() == plan.digest()


def test_a_later_format_is_refused_with_the_remedy():
    later = Plan.FORMAT + 1
    with pytest.raises(InputError, match=rf"plan\.json has format {later}.*Upgrade shiptank"):
        Plan.parse(make_plan().with_(format=later).encode(), "plan.json")


@pytest.mark.parametrize("data", [b"", b"[]", b'{"format": 1}', b'{"version": "1"}', b"\xff\xfe{"])
def test_a_damaged_file_is_named(data):
    with pytest.raises(InputError, match=r"plan\.json is damaged"):
        Plan.parse(data, "plan.json")


class Before(Document):
    text: str


class After(Document):
    FORMAT = 2

    text: str


class Derived(After):
    pass


def test_a_new_value_gets_its_own_kinds_format():
    assert [kind(text="a").format for kind in (Before, After, Derived)] == [1, 2, 1]


def test_a_raised_format_reads_an_earlier_file_with_the_same_bytes_and_digest():
    stored = Before(text="a")

    read = After.parse(stored.encode(), "f")

    assert (read.encode(), read.digest()) == (stored.encode(), stored.digest())


def test_each_kind_reads_up_to_its_own_format():
    later = After(text="a").encode()

    assert After.parse(later, "f").text == "a"
    with pytest.raises(InputError, match="has format 2, and this shiptank reads up to 1"):
        Before.parse(later, "f")
