"""summary.md: a night in one minute."""

from collections.abc import Sequence

from tank.model.verdict import Finding, Outcome
from tank.reports import markdown as md
from tank.reports.causes import causes_of
from tank.reports.changes import Changes
from tank.reports.overnight import Overnight
from tank.reports.report import Report, message_of
from tank.system.text import count, some

_MOST_ROWS = 200
_SINCE = "Failing since"


def render(report: Report) -> str:
    verdict, command = report.verdict, report.reproduce()
    return md.document(
        f"# {report.title}",
        md.text(report.closing),
        *(_reason(reason.message) for reason in verdict.reasons),
        md.section("Diagnosis", *(diagnosis.markdown() for diagnosis in report.diagnoses)),
        md.section(
            "What the failing vectors share", md.bullets(report.explanations()[:_MOST_ROWS])
        ),
        md.section(
            "New failures",
            _failures(report, Outcome.FAILED),
            f"To run the first again:\n\n{md.block(command)}" if command else "",
        ),
        md.section(
            "Slower",
            md.bullets(f"{f.case} on {f.lane}: {f.note}" for f in verdict.having(Outcome.SLOWER)),
        ),
        changes_section(report.changes),
        md.section("Compared with earlier nights", _comparisons(report.overnight)),
        md.section("Lanes", counts_table(report.counts())),
        md.section("Checks", _checks(report)),
        md.section("Waived", md.bullets(f"{w.case}: {w.reason}" for w in verdict.waivers)),
        md.section("Fixed", md.bullets(_names(verdict.having(Outcome.FIXED)))),
        md.section("Flaky: passed only after failing", _flaky(report)),
        md.section("Known failures", _failures(report, Outcome.KNOWN)),
    )


def changes_section(changes: Changes | None) -> str:
    if changes is None:
        return ""
    rows = [
        (c.package, c.old or "absent", c.new or "absent", c.backend) for c in changes.dependencies
    ]
    return md.section(
        f"Changed since {changes.since}",
        md.table(("Dependency", "Was", "Is", "Backend"), rows)
        if rows
        else "No dependency changed.",
        md.bullets(changes.commits) or "No new commit.",
    )


def counts_table(counts: dict[str, dict[str, int]]) -> str:
    seen = [o.value for o in Outcome if any(o.value in lane for lane in counts.values())]
    rows = [(lane, *(numbers.get(o, 0) for o in seen)) for lane, numbers in counts.items()]
    return md.table(("Lane", *(outcome.capitalize() for outcome in seen)), rows) if rows else ""


def findings_table(findings: Sequence[Finding], report: Report | None = None) -> str:
    """With a report that knows it, the table also says since when each has failed."""
    since = report.failing_since if report and report.failing_since(*findings) else None
    rows = [
        (
            f.case,
            f.lane,
            f.result.last.stage,
            f.result.last.status,
            message_of(f)[:300],
            f.result.last.log or "",
            *([since(f)] if since else []),
        )
        for f in findings[:_MOST_ROWS]
        if f.result
    ]
    more = f"\n\nAnd {len(findings) - _MOST_ROWS} more." if len(findings) > _MOST_ROWS else ""
    header = ("Case", "Lane", "Stage", "Status", "Error", "Log", *([_SINCE] if since else []))
    return md.table(header, rows) + more if rows else ""


def _failures(report: Report, outcome: Outcome) -> str:
    """Where many share a cause, the causes come first and the list of cases is folded away."""
    findings = report.verdict.having(outcome)
    causes, each = causes_of(findings), findings_table(findings, report)
    if not any(cause.is_common for cause in causes):
        return each
    dated = bool(report.failing_since(*findings))
    rows = [
        (len(c.findings), c.stage, c.example[:300], some(c.cases), c.lanes)
        + (report.failing_since(*c.findings),) * dated
        for c in causes[:_MOST_ROWS]
    ]
    header = ("Failures", "Stage", "Error, of the first", "Cases", "Lanes") + (_SINCE,) * dated
    head = f"{count(len(findings), 'failure')}, with {count(len(causes), 'cause')}."
    folded = f"<details><summary>Each case</summary>\n\n{each}\n\n</details>"
    return f"{head}\n\n{md.table(header, rows)}\n\n{folded}"


def _flaky(report: Report) -> str:
    rows = [
        (name, len(f.result.attempts), f.note[:300], f.result.log or "")
        for name, f in report.flaky().items()
        if f.result
    ]
    return md.table(("Case", "Tries", "Error", "Log"), rows[:_MOST_ROWS]) if rows else ""


def _comparisons(overnight: Overnight) -> str:
    lines = [f"{found}. See {found.path}" for found in overnight.comparisons]
    return md.bullets([*lines, *overnight.warnings])


def _reason(message: str) -> str:
    first, _, rest = message.partition("\n")
    return f"- {md.text(first)}" + (f"\n\n{md.block(rest)}" if rest else "")


def _names(findings: Sequence[Finding]) -> list[str]:
    return [f"{finding.case} on {finding.lane}" for finding in findings[:_MOST_ROWS]]


def _checks(report: Report) -> str:
    rows = []
    for finding in report.verdict.checks:
        result = finding.result
        word = "not run" if result is None else "passed" if result.passed else "failed"
        detail = (result.message, result.log or "") if result and not result.passed else ("", "")
        rows.append((finding.check.id, word + " (advisory)" * finding.check.advisory, *detail))
    return md.table(("Check", "Result", "Error", "Log"), rows) if rows else ""
