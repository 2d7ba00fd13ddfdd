"""report.html: one run as a page that needs no network."""

import jinja2

from tank.model.verdict import Outcome
from tank.reports.report import Report, message_of

_FIRST = (Outcome.FAILED, Outcome.MISSING, Outcome.WAIVED, Outcome.FIXED, Outcome.KNOWN, *Outcome)


def render(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    findings = sorted(report.verdict.findings, key=lambda f: _FIRST.index(f.outcome))
    page = templates.get_template("report.html")
    return page.render(report=report, findings=findings, message_of=message_of)
