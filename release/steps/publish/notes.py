"""A release's notes."""

from collections.abc import Sequence

from tank.model.plan import Plan
from tank.model.verdict import CheckFinding, Outcome
from tank.reports import markdown as md
from tank.reports.report import Report
from tank.reports.summary import changes_section, counts_table


def render(report: Report, first_commits: Sequence[str]) -> str:
    """`first_commits` stand in for the changes when no release came before."""
    verdict, plan = report.verdict, report.verdict.plan
    waived = (f"{waiver.case}: {waiver.reason}" for waiver in verdict.waivers)
    fixed = (f"{f.case} on {f.lane}" for f in verdict.having(Outcome.FIXED))
    flaky = (f"{f.case} on {f.lane}" for f in verdict.having(Outcome.FLAKY))
    known = (f"{f.case} on {f.lane}: {f.note}" for f in verdict.having(Outcome.KNOWN))
    checks = md.bullets(map(_check_line, verdict.checks))
    return md.document(
        f"# {plan.version}",
        f"A {plan.channel} release of commit {plan.commit}.",
        _promotion(plan),
        md.section("Waived", md.bullets(waived)),
        *_wheel_sections(plan),
        md.section("Results", counts_table(report.counts()), checks),
        changes_section(report.changes) or md.section("Commits", md.bullets(first_commits)),
        md.section("Fixed", md.bullets(fixed)),
        md.section("Flaky: passed only after failing", md.bullets(flaky)),
        md.section("Known failures", md.bullets(known)),
    )


def _check_line(finding: CheckFinding) -> str:
    outcome = "passed" if finding.passed else "failed (advisory)"
    return f"{finding.check.id}: {outcome}"


def _wheel_sections(plan: Plan) -> list[str]:
    rows, audit_only = [], []
    for backend in plan.backends.values():
        if not backend.publish:
            continue
        for wheel in backend.wheels:
            rows.append((backend.name, wheel.filename, ", ".join(wheel.pythons) or "none"))
            if wheel.audit_only:
                audit_only.append(wheel.filename)
    if not rows:
        return []
    return [
        md.section("Audited only, never installed or run", md.bullets(audit_only)),
        md.section("Wheels", md.table(("Backend", "Wheel", "Installed on Python"), rows)),
    ]


def _promotion(plan: Plan) -> str:
    if plan.promotion is None:
        return ""
    nightly, lanes = plan.promotion.nightly, ", ".join(map(str, plan.promotion.carried))
    dropped = [
        file.filename
        for name, original in plan.promotion.originals.items()
        for file in original.files
        if file not in plan.backends[name].files
    ]
    sentences = [
        f"Promoted from the nightly {nightly}, without rebuilding: the wheels differ from its "
        "wheels only in their version and their pins on each other, so a version that is written "
        "in their code is still the nightly's. They were installed and checked again.",
        f"The results on {lanes} are carried over from {nightly}." if lanes else "",
        f"Left out, since they bear its version: {', '.join(dropped)}." if dropped else "",
    ]
    return md.text(" ".join(sentences))
