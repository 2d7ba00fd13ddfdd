"""Plans the benchmarks, and brings into the run the earlier wheels that they are held against."""

from release.project.project import Project
from release.project.release_log import ReleaseLog
from release.project.run import Run
from tank.model.latency import Against, Limit
from tank.model.plan import Benchmarks, Plan, Reference
from tank.system.errors import InputError


def planned_benchmarks(project: Project, plan: Plan, run: Run, *, everything: bool) -> Benchmarks:
    how, suites = project.settings.benchmark, project.settings.suites
    cases = frozenset(c.id for c in plan.cases if everything or suites[c.suite].benchmark)
    gated = how.gate and bool(cases)
    earlier = _earlier(project, plan) if gated else {}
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
    )


def _earlier(project: Project, plan: Plan) -> dict[str, Against]:
    """With no release yet there is nothing to be slower than."""
    releases = ReleaseLog(project)
    last = releases.last_release(plan.channel, below=plan.version) or releases.newest_release()
    baseline = project.history.baseline()
    found: dict[str, Against] = {last.version: "release"} if last else {}
    # A baseline that was never released has figures to report against, but no wheels.
    if baseline and baseline in project.history.saved():
        found.setdefault(baseline, "baseline")
    return found


def _reference(project: Project, run: Run, version: str, against: Against) -> Reference:
    history = project.history
    saved = history.saved_run(version)
    old = history.saved_plan(saved) if saved else None
    if saved is None or old is None:
        raise InputError(
            f"latency is gated against {version}, whose run {history.store.address} does not hold. "
            "Restore the history, or release once with `gate = false` in [benchmark]."
        )
    flags = {lane.target: old.targets[lane.target].flags for lane in old.lanes}
    reference = Reference(
        against=against, version=version, backends=old.backends, flags=flags, lanes=old.lanes
    )
    needed = {file.path for backend in old.backends.values() for file in backend.tested_files()}
    wheels = saved.with_(files=tuple(file for file in saved.files if file.path in needed))
    history.restore(wheels, run.folder / reference.folder)
    return reference
