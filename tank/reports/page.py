"""report.html: the dashboard's page for one run, in one file."""

from tank.history.details import CheckRow, Details, excerpts
from tank.history.records import Record
from tank.model.verdict import CheckFinding, Finding, Outcome
from tank.reports.report import Report
from tank.reports.site import html_page
from tank.reports.site.night import night_data

_BLOCKING = (Outcome.FAILED, Outcome.SLOWER, Outcome.MISSING)
_MOST_WITHOUT_SCRIPTS = 200


def render(report: Report) -> str:
    record = Record.of(report.verdict)
    night = night_data(record, details_of(report), since=report.overnight.failing_since)
    night |= {
        "closing": report.closing,
        "diagnoses": [diagnosis.text() for diagnosis in report.diagnoses],
        "word": "compiled" if report.only_compiled else None,
        "comparisons": [*map(str, report.overnight.comparisons), *report.overnight.warnings],
    }
    troubles = [row for row in record.rows if row.outcome in _BLOCKING][:_MOST_WITHOUT_SCRIPTS]
    return html_page.render({"night": night}, report.title, report=report, troubles=troubles)


def details_of(report: Report) -> Details:
    """The logs of what blocks the run have first claim on the room."""
    verdict, changes = report.verdict, report.changes
    checks = tuple(map(_check_row, verdict.checks))
    urgent = [check.log for check in checks if check.log and check.status != "pass"]
    urgent += _logs(verdict.having(*_BLOCKING))
    excused = _logs(verdict.having(Outcome.WAIVED, Outcome.FLAKY, Outcome.KNOWN))
    return Details(
        since=changes.since if changes else None,
        commits=changes.commits if changes else (),
        dependencies=tuple(map(str, changes.dependencies)) if changes else (),
        checks=checks,
        reproduce=report.reproduce(),
        logs=excerpts(report.folder, urgent, excused),
    )


def _check_row(finding: CheckFinding) -> CheckRow:
    check, result = finding.check, finding.result
    row = CheckRow(name=check.id, advisory=check.advisory, status="incomplete")
    if result is None:
        return row
    status = "pass" if result.passed else "fail"
    return row.with_(status=status, message=result.message, log=result.log)


def _logs(findings: list[Finding]) -> list[str]:
    return [f.result.log for f in findings if f.result and f.result.log]
