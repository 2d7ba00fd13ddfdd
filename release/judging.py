"""Puts a run before the gate, and writes down the verdict."""

import json
from collections.abc import Mapping

from release import gate
from release.ledger import Ledger
from release.project import Project
from release.run import Run
from tank.history.records import Inputs, Record
from tank.model.plan import Plan
from tank.model.result import Lane, Problem
from tank.reports import page, summary
from tank.reports.changes import Changes, changed_dependencies
from tank.reports.report import Report
from tank.system.files import write_atomic

_MOST_COMMITS = 200


def judge_run(project: Project, run: Run, unserved: Mapping[Lane, Problem] | None = None) -> Report:
    """Judges from the evidence as it is now, and adds the attempt to the history."""
    plan = run.plan
    verdict = gate.judge(plan, run.evidence(), run.waivers(), unserved)
    closing = f"It cannot be released: {plan.unreleasable}." if plan.unreleasable else ""
    changes = changes_since(project, Ledger(project).last_good(plan), plan)
    report = Report(
        verdict, run.folder, changes, "Nothing was published." if verdict.reasons else closing
    )
    write_reports(run, report)
    project.history.add(Record.of(verdict))
    return report


def changes_since(project: Project, old: Inputs | None, plan: Plan) -> Changes | None:
    if old is None:
        return None
    commits = commits_since(project, old.commit, plan)
    return Changes(old.version, commits, changed_dependencies(old, Inputs.of(plan)))


def commits_since(project: Project, commit: str | None, plan: Plan) -> tuple[str, ...]:
    if plan.commit is None or not project.repository.has(plan.commit):
        return ()
    return tuple(project.repository.subjects(commit, plan.commit, _MOST_COMMITS))


def write_reports(run: Run, report: Report) -> None:
    write_atomic(run.folder / "summary.md", summary.render(report))
    write_atomic(run.folder / "report.html", page.render(report))
    write_atomic(run.verdict_file, json.dumps(report.as_json(), indent=1) + "\n")
