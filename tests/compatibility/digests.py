"""Computes the digests of a project's runs with the shiptank that this Python imports.

As a script it prints them, and then runs on a released checkout, so it imports no test code.
"""

import json
import sys
from pathlib import Path

from tank.history.records import Record
from tank.model.plan import Plan


def digests(root):
    found = {}
    for path in sorted(root.glob(".shiptank/runs/*/plan.json")):
        found[f"run {path.parent.name}"] = _of_plan(Plan.read(path))
    for path in sorted(root.glob(".shiptank/history/attempts/*/*.json")):
        found[f"attempt {path.parent.name}/{path.name}"] = Record.read(path).digest("recorded")
    return found


def _of_plan(plan):
    found = {"plan": plan.digest()}
    for name, backend in plan.backends.items():
        for lock in backend.locks:
            found[f"lock {name} {lock.python}"] = lock.fingerprint
    for lane in plan.lanes:
        for part in ("wheels", "lock", "hooks", "flags"):
            found[f"lane {lane} {part}"] = getattr(plan.digests(lane), part)
    for case in plan.cases:
        found[f"case {case.id}"] = case.fingerprint
    for check in plan.checks:
        found[f"check {check.id}"] = plan.subject(check)
    return found


if __name__ == "__main__":
    print(json.dumps(digests(Path(sys.argv[1])), indent=1))
