"""Plans the benchmarks and limits, with the earlier wheels and figures that they are held to."""

from release.project.known_failures import last_release_record
from release.project.project import Project
from release.project.release_log import ReleaseLog
from release.project.run import Run
from tank.model.figures import Figures
from tank.model.latency import Against, Limit
from tank.model.limits import FigureLimits
from tank.model.plan import Benchmarks, Plan, Reference
from tank.model.result import Status
from tank.system.errors import InputError


def planned_benchmarks(project: Project, plan: Plan, run: Run, *, everything: bool) -> Benchmarks:
    how, suites = project.settings.benchmark, project.settings.suites
    cases = frozenset(c.id for c in plan.cases if everything or suites[c.suite].benchmark)
    gated = how.gate and bool(cases)
    limits = _limits(project, plan)
    paired = gated or not all(figure.is_exact for figure in limits.allowed)
    earlier = _earlier(project, plan, with_baseline=gated) if paired else {}
    return Benchmarks(
        cases=cases,
        gated=gated,
        warmup=how.warmup,
        repetitions=how.repetitions,
        thresholds=how.limits(),
        drift=Limit.parse(how.drift),
        references=tuple(
            _reference(project, run, version, kind) for version, kind in earlier.items()
        ),
        limits=limits,
    )


def _limits(project: Project, plan: Plan) -> FigureLimits:
    settings = project.settings.gate.limits
    limits = FigureLimits(allowed=settings.allowed(), backends=settings.backends)
    if not any(figure.is_exact for figure in limits.allowed):
        return limits
    record = last_release_record(project, plan.channel, "[gate.limits]", "without it")
    if record is None:
        return limits
    released: dict[str, dict[str, Figures]] = {}
    for row in record.rows:
        if row.status is Status.PASS:  # A module that was wrong may have been too small.
            figures = Figures(dispatches=row.dispatches, module_bytes=row.module_bytes)
            released.setdefault(row.lane, {})[row.case] = figures
    return limits.with_(release=record.inputs.version, released=released)


def _earlier(project: Project, plan: Plan, *, with_baseline: bool) -> dict[str, Against]:
    """With no release yet there is nothing to be slower than."""
    releases = ReleaseLog(project)
    last = releases.last_release(plan.channel, below=plan.version) or releases.newest_release()
    baseline = project.history.baseline()
    found: dict[str, Against] = {last.version: "release"} if last else {}
    # A baseline that was never released has figures to report against, but no wheels.
    if with_baseline and baseline and baseline in project.history.saved():
        found.setdefault(baseline, "baseline")
    return found


def _reference(project: Project, run: Run, version: str, against: Against) -> Reference:
    history = project.history
    saved = history.saved_run(version)
    old = history.saved_plan(saved) if saved else None
    if saved is None or old is None:
        raise InputError(
            f"benchmarks are gated against {version}, whose run {history.store.address} does not "
            "hold. Restore the history, or release once with `gate = false` in [benchmark] and no "
            "time or memory in [gate.limits]."
        )
    flags = {lane.target: old.targets[lane.target].flags for lane in old.lanes}
    reference = Reference(
        against=against, version=version, backends=old.backends, flags=flags, lanes=old.lanes
    )
    needed = {file.path for backend in old.backends.values() for file in backend.tested_files()}
    wheels = saved.with_(files=tuple(file for file in saved.files if file.path in needed))
    history.restore(wheels, run.folder / reference.folder)
    return reference
