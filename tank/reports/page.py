"""report.html: the dashboard's page for one run, in one file."""

from tank.history.details import Details, excerpts
from tank.history.records import Record
from tank.model.verdict import BLOCKING, Finding, Outcome
from tank.reports.report import Report, check_row
from tank.reports.site import html_page
from tank.reports.site.night import night_data

_MAX_NOSCRIPT_ROWS = 200


def render(report: Report) -> str:
    record = Record.of(report.verdict)
    night = night_data(record, details_of(report), since=report.overnight.failing_since)
    night |= {
        "closing": report.closing,
        "diagnoses": [diagnosis.text() for diagnosis in report.diagnoses],
        "word": "compiled" if report.only_compiled else None,
        "comparisons": [*map(str, report.overnight.comparisons), *report.overnight.warnings],
    }
    failures = [row for row in record.rows if row.outcome in BLOCKING][:_MAX_NOSCRIPT_ROWS]
    return html_page.render({"night": night}, report.title, report=report, failures=failures)


def details_of(report: Report) -> Details:
    """The logs' total size is limited, and those of blocking failures come first."""
    verdict = report.verdict
    changes = report.changes
    checks = tuple(map(check_row, verdict.checks))
    urgent = [check.log for check in checks if check.log and check.status != "pass"]
    urgent += _logs(verdict.having(*BLOCKING))
    excused = _logs(verdict.having(Outcome.WAIVED, Outcome.FLAKY, Outcome.KNOWN))
    return Details(
        since=changes.since if changes else None,
        commits=changes.commits if changes else (),
        dependencies=tuple(map(str, changes.dependencies)) if changes else (),
        checks=checks,
        reproduce=report.reproduce(),
        logs=excerpts(report.folder, urgent, excused),
    )


def _logs(findings: list[Finding]) -> list[str]:
    return [f.result.log for f in findings if f.result and f.result.log]
