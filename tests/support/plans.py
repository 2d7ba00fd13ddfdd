"""Plans and evidence as values, for tests that need no disk."""

from datetime import UTC, datetime

from tank.model.case import CaseRef
from tank.model.lock import Lock, Pin
from tank.model.plan import Backend, Check, File, Plan, Wheel
from tank.model.result import Attempt, CheckResult, Lane, Result, Status
from tank.model.target import PRESETS
from tank.model.verdict import Evidence

CPU = Lane(backend="iree", target="cpu")
A100 = Lane(backend="iree", target="a100")
WHEEL = Wheel(
    path="wheels/iree/lib-1-py3-none-any.whl",
    sha256="a" * 64,
    size=1,
    name="lib",
    version="1",
    pythons=("3.11",),
)
BACKEND = Backend(
    name="iree",
    engines={"default": "iree"},
    wheels=(WHEEL,),
    locks=(Lock(python="3.11", wanted=("numpy",), pins=(Pin(name="numpy", version="2.0"),)),),
    hooks=File(path="hooks/iree/hooks.py", sha256="b" * 64, size=1),
    own=("lib",),
)
INSTALL = Check(name="install", when="install", backend="iree", python="3.11")


def make_plan(cases=("one", "two"), **changes):
    plan = {
        "version": "20261225.1",
        "created": datetime(2026, 12, 25, 5, tzinfo=UTC),
        "commit": "c" * 40,
        "backends": {"iree": BACKEND},
        "targets": PRESETS,
        "lanes": (CPU,),
        "suites": ("s",),
        "cases": tuple(CaseRef(suite="s", name=n, kind="quick", spec={"n": n}) for n in cases),
        "checks": (INSTALL,),
    }
    return Plan(**{**plan, **changes})


def allow_batches(run):
    """As if each suite had `batch = 15`, without another build."""
    plan = Plan.read(run / "plan.json")
    plan.with_(cases=tuple(case.with_(batch=15) for case in plan.cases)).write(run / "plan.json")


def result(plan, name, status=Status.PASS, stage=None, lane=CPU, message="", **changes):
    case = next(case for case in plan.cases if case.name == name)
    return Result(
        suite=case.suite,
        case=name,
        lane=lane,
        digests=plan.digests(lane).with_(case=case.fingerprint),
        attempts=(Attempt(status=status, stage=stage, message=message),),
        loaded=("lib",),
    ).with_(**changes)


def evidence(plan, results=None):
    """All that the plan asks for, but with `results` if they are given."""
    if results is None:
        results = [result(plan, c.name, lane=lane) for lane in plan.lanes for c in plan.cases]
    checks = (CheckResult(id=c.id, subject=plan.subject(c), passed=True) for c in plan.checks)
    files = {f.path: f.sha256 for b in plan.backends.values() for f in b.tested_files()}
    return Evidence(tuple(results), tuple(checks), files)
