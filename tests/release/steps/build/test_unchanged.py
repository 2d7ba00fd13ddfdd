"""A tank outside the repository can change without a commit."""

from types import SimpleNamespace

import pytest

from release.steps.build.unchanged import has_same_tank
from tank.history.records import Inputs, remote_tank_digest
from tank.model.case import CaseRef
from tank.system.files import sha256_json

pytestmark = pytest.mark.fast

STORED = {"version": "20260101.1", "channel": "nightly", "commit": "c", "locks": {}}


def tank(sha256):
    return [CaseRef(suite="remote", name="a", kind="shark-tank", spec={"sha256": sha256})]


def test_inputs_from_before_tanks_were_recorded_keep_their_digest_and_start_no_night():
    old = Inputs.model_validate(STORED)
    assert old.digest() == sha256_json(STORED)
    assert has_same_tank(SimpleNamespace(cases=tank("1")), old)


def test_a_changed_tank_starts_a_night_and_unbars_no_release():
    released = Inputs(**STORED, remote_tank=remote_tank_digest(tank("1")))
    assert has_same_tank(SimpleNamespace(cases=tank("1")), released)
    assert not has_same_tank(SimpleNamespace(cases=tank("2")), released)
    assert released.same_as(released.with_(remote_tank=remote_tank_digest(tank("2"))))
    assert released.same_as(Inputs.model_validate(STORED))
