"""Validates what was selected of a run, and reviews just that."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from release import gate
from release.checks import Checker
from release.project import Project
from release.run import Run
from tank.model.case import CaseRef
from tank.model.plan import Check, Plan
from tank.model.result import Lane, Problem
from tank.model.verdict import CheckFinding, Outcome, Scope
from tank.reports.report import Report
from tank.system.cache import Cache
from tank.system.errors import InputError
from tank.system.progress import Progress
from tank.validate import Options, Selection, validate


@dataclass(frozen=True)
class Validation:
    run: Run
    project: Project | None  # A run's folder has all that its cases need.
    selection: Selection
    options: Options
    progress: Progress

    def perform(self, *, resume: bool = False) -> dict[Lane, Problem]:
        """Returns the lanes that could not be served. `resume` leaves out what has a result."""
        plan, scope = self.run.plan, self.scope()
        root = self.project.root if self.project else Path.cwd()
        cache = self.project.cache if self.project else Cache.default()
        so_far = gate.review(plan, self.run.evidence(), scope)
        due = [finding.check for finding in so_far.checks if _is_due(finding, resume)]
        Checker(plan, self.run, root, cache, self._clone).check_all(due, self.progress)
        left = {(finding.lane, finding.case) for finding in so_far.having(Outcome.MISSING)}
        work: dict[Lane, list[CaseRef]] = {
            lane: [
                case
                for case in plan.cases
                if case.id in scope.cases
                and (not resume or (lane, case.id) in left or plan.skip_reason(lane, case))
            ]
            for lane in scope.lanes
        }
        return validate(
            plan,
            work,
            self.options,
            run=self.run.folder,
            root=root,
            cache=cache,
            progress=self.progress,
        )

    def review(self, unserved: dict[Lane, Problem]) -> Report:
        run = self.run
        verdict = gate.review(run.plan, run.evidence(), self.scope(), run.waivers(), unserved)
        closing = "Nothing was run, so this is not validation." if self.options.compile_only else ""
        return Report(verdict, run.folder, closing=closing)

    def scope(self) -> Scope:
        plan, selection = self.run.plan, self.selection
        lanes = selection.lanes(plan)
        cases = selection.cases(plan.cases, plan.suites)
        names = (
            [lane.backend for lane in lanes] if plan.suites else selection.backends or plan.backends
        )
        backends = tuple(dict.fromkeys(names))
        whole = not (selection.narrows_cases or self.options.compile_only)
        return Scope(
            backends,
            tuple(lanes) if plan.suites else (),
            frozenset(case.id for case in cases),
            tuple(_checks_with(plan, backends, lanes)) if whole else (),
            self.options.compile_only,
        )

    def _clone(self, folder: Path) -> Path:
        plan, project = self.run.plan, self.project
        if project is None or plan.commit is None:
            raise InputError("it needs the project's source. Run this in its checkout.")
        changes = project.uncommitted() if plan.unreleasable else ()
        return project.repository.clone(plan.commit, folder, changes)


def _is_due(finding: CheckFinding, resume: bool) -> bool:
    """On resuming, a check that failed stays failed, unless the input or machine was at fault."""
    failed_by_itself = finding.result is not None and finding.result.code == 1
    return not (finding.passed or (resume and failed_by_itself))


def _checks_with(plan: Plan, backends: Sequence[str], lanes: Sequence[Lane]) -> list[Check]:
    """A backend's checks go with its first required lane, so that only one host runs them."""
    first = {lane.backend: lane for lane in reversed(plan.lanes)}
    ours: set[str | None] = {name for name in backends if name not in first or first[name] in lanes}
    if next(iter(plan.backends)) in ours:
        ours.add(None)
    return [check for check in plan.checks if check.backend in ours]
