import pytest

from tank.model.plan import Plan
from tank.system.errors import InputError
from tests.support.plans import make_plan


def test_a_stored_value_comes_back_with_the_same_digest():
    plan = make_plan()
    assert Plan.parse(plan.encode(), "plan.json").digest() == plan.digest()


def test_a_later_format_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"plan\.json has format 2.*Upgrade shiptank"):
        Plan.parse(make_plan().with_(format=2).encode(), "plan.json")


@pytest.mark.parametrize("data", [b"", b"[]", b'{"format": 1}', b'{"version": "1"}', b"\xff\xfe{"])
def test_a_damaged_file_is_named(data):
    with pytest.raises(InputError, match=r"plan\.json is damaged"):
        Plan.parse(data, "plan.json")
