"""Writes a run's failures down as the project's known failures."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from release import gate
from release.project import Project
from release.run import Run
from tank.formats.known_failures import read_expectations, write_expectations
from tank.model.plan import Expectations, KnownFailure
from tank.model.result import Lane, Result, Stage, Status
from tank.model.verdict import Scope
from tank.system.errors import InputError
from tank.system.secrets import mask
from tank.validate import Selection

_LONGEST_REASON = 200


@dataclass(frozen=True)
class Update:
    lane: Lane
    file: Path
    added: list[str]
    removed: list[str]
    refused: list[str]  # Failures at setup say nothing about the case.


def expect(project: Project, run: Run, selection: Selection, reason: str | None) -> list[Update]:
    """Cases that the run has no result for keep their entries."""
    plan, evidence = run.plan, run.evidence()
    cases = frozenset(case.id for case in selection.cases(plan.cases, plan.suites))
    lanes = selection.lanes(plan)
    if not selection.targets:
        validated = (result.lane for result in evidence.results)
        wanted = selection.backends or plan.backends
        lanes += [
            lane
            for lane in dict.fromkeys(validated)
            if lane.backend in wanted and lane not in lanes
        ]
    results = defaultdict(list)
    for finding in gate.review(plan, evidence, Scope((), tuple(lanes), cases)).findings:
        if finding.result:
            results[finding.lane].append(finding.result)
    if not results:
        raise InputError(f"{plan.version} has no such results. Run `shiptank validate` first.")
    return [_update(project, lane, found, reason) for lane, found in results.items()]


def _update(project: Project, lane: Lane, results: list[Result], reason: str | None) -> Update:
    file = project.known_failures_file(lane)
    old = read_expectations(file)
    failures, refused = dict(old.failures), []
    for result in results:
        last, known = result.last, old.failures.get(result.id)
        if last.status is Status.PASS:
            failures.pop(result.id, None)
        elif last.stage is None or last.stage is Stage.SETUP:
            refused.append(result.id)
        elif known is None or known.stage is not last.stage:
            said = " ".join(last.message.split())[:_LONGEST_REASON] or last.status.value
            failures[result.id] = KnownFailure(
                stage=last.stage, reason=mask(reason or "").strip() or said
            )
    if failures != old.failures:
        write_expectations(file, Expectations(failures=failures, skips=old.skips))
    added = sorted(case for case in failures if failures[case] != old.failures.get(case))
    return Update(lane, file, added, sorted(old.failures.keys() - failures.keys()), refused)
