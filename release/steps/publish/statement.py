"""An in-toto statement: these files, built from this commit, had these test results."""

import json
from collections.abc import Iterable
from typing import Any

from tank.model.plan import File, Plan
from tank.model.verdict import Finding, Outcome, Passed

FILENAME = "statement.intoto.json"


def render(passed: Passed, released: Iterable[File]) -> bytes:
    """Sorted and without times, so that one run gives the same bytes on any host."""
    source = {"name": "source", "digest": {"gitCommit": passed.plan.commit}}
    files = sorted(released, key=lambda file: file.path)
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [_resource(file.path, file.sha256) for file in files] or [source],
        "predicateType": "https://in-toto.io/attestation/test-result/v0.1",
        "predicate": {"configuration": [source, *_inputs(passed.plan)], **_results(passed)},
    }
    return json.dumps(statement, indent=1).encode() + b"\n"


def _inputs(plan: Plan) -> list[dict[str, Any]]:
    locks = (_resource(f"lock/{name}", b.lock_digest()) for name, b in plan.backends.items())
    return [_resource("plan", plan.digest()), *locks]


def _results(passed: Passed) -> dict[str, Any]:
    """What the gate excused still failed, and is listed so."""
    good = passed.having(Outcome.PASSED, Outcome.FIXED)
    warned = _names(passed.having(Outcome.FLAKY))
    checks = {f"check {finding.check.id}": finding.passed for finding in passed.checks}
    clean = _names(good) | {name for name, ok in checks.items() if ok}
    failed = _names(passed.having(Outcome.KNOWN, Outcome.WAIVED)) | (checks.keys() - clean)
    warned |= {f"check {finding.check.id}" for finding in passed.checks if finding.is_flaky}
    return {
        "result": "WARNED" if warned or failed else "PASSED",
        "passedTests": sorted(clean - warned),
        "warnedTests": sorted(warned),
        "failedTests": sorted(failed),
    }


def _names(findings: Iterable[Finding]) -> set[str]:
    return {f"{finding.case} on {finding.lane}" for finding in findings}


def _resource(name: str, sha256: str) -> dict[str, Any]:
    return {"name": name, "digest": {"sha256": sha256}}
