"""Freezes the tank's side of a plan: the cases, their files and what is expected of them."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence

from release.project.project import Project
from release.project.run import Run
from tank.formats.known_failures import read_expectations
from tank.formats.shark_listing import with_xfail
from tank.model.case import CaseRef
from tank.model.plan import Cost, Expectations
from tank.model.result import Lane
from tank.sources import gather_local
from tank.system.errors import InputError
from tank.system.files import link_or_copy

_NIGHTS_ASKED = 5


def expectations(
    project: Project, cases: Sequence[CaseRef] | None = None
) -> dict[str, Expectations]:
    """For every lane that has any, since any target may be validated later."""
    settings, targets = project.settings, project.settings.all_targets()
    cases = project.cases if cases is None else cases
    lanes = (Lane(backend=b, target=t) for b in settings.backends for t in targets)
    files = {str(lane): project.known_failures_file(lane) for lane in lanes}
    found = {
        lane: with_xfail(read_expectations(file), cases, targets[lane.partition("/")[2]])
        for lane, file in files.items()
    }
    return {lane: known for lane, known in found.items() if known.failures or files[lane].exists()}


def recorded_costs(project: Project) -> dict[str, dict[str, Cost]]:
    """Each case's time and memory on the last night that ran it, of the last few."""
    cases = {case.id for case in project.cases}
    costs: dict[str, dict[str, Cost]] = {str(lane): {} for lane in project.settings.lanes()}
    records = itertools.islice(project.history.attempts(), _NIGHTS_ASKED if costs else 0)
    with contextlib.suppress(InputError):  # A damaged record costs an estimate, not the night.
        for record in records:
            for row in record.rows:
                if row.cost and row.case in cases and row.lane in costs:
                    costs[row.lane].setdefault(row.case, Cost(seconds=row.cost, memory=row.memory))
            if all(costs.values()):
                break
    return costs


def unknown_cases(expected: Iterable[Expectations], cases: Sequence[CaseRef]) -> list[str]:
    """Names among the known failures and skips that match no case, and so excuse nothing."""
    named = {case for lane in expected for case in (*lane.failures, *lane.skips)}
    return sorted(named - {case.id for case in cases})


def keep_local_files(project: Project, run: Run) -> None:
    """The run's folder carries the project's own case files, so other hosts need no checkout."""
    for case in project.cases:
        gather_local(case, project.cache, root=project.root)
        for sha256 in case.local:
            link_or_copy(project.cache.blob(sha256), run.folder / "files" / sha256)
