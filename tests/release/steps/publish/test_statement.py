import json

import pytest

from release.steps import gate
from release.steps.publish import statement
from tank.model.result import Stage, Status
from tank.model.verdict import Waiver
from tests.support.plans import WHEEL, evidence, make_plan, result

pytestmark = pytest.mark.fast

PLAN = make_plan()


def test_it_ties_the_wheels_to_the_commit_and_the_results():
    said = json.loads(statement.render(gate.judge(PLAN, evidence(PLAN), ()), [WHEEL]))

    assert said["_type"] == "https://in-toto.io/Statement/v1"
    assert said["subject"] == [{"name": WHEEL.path, "digest": {"sha256": WHEEL.sha256}}]
    assert said["predicate"]["configuration"][0]["digest"] == {"gitCommit": PLAN.commit}
    assert said["predicate"]["result"] == "PASSED"
    assert said["predicate"]["passedTests"] == [
        "check install (iree)",
        "s/one on iree/cpu",
        "s/two on iree/cpu",
    ]


def test_a_waived_failure_is_not_called_a_pass_whatever_the_order_of_the_evidence():
    results = [result(PLAN, "one"), result(PLAN, "two", Status.FAIL, Stage.COMPARE)]
    waivers = (Waiver(case="s/two", reason="flaky"),)
    first, second = (
        statement.render(gate.judge(PLAN, evidence(PLAN, order), waivers), [WHEEL])
        for order in (results, results[::-1])
    )

    predicate = json.loads(first)["predicate"]
    assert (predicate["result"], predicate["failedTests"]) == ("WARNED", ["s/two on iree/cpu"])
    assert first == second
