"""Which wheels `sweep run` tests."""

from release.project.project import Project
from release.project.run import Run
from release.steps.build.scratch_run import build_scratch_run
from tank.sources.kinds.sweeps import SweepsSettings
from tank.system.progress import Progress


def run_with_wheels(project: Project, which: str | None, progress: Progress) -> Run:
    """A compiler can take hours to build, so the newest run's wheels serve if there are any."""
    if which is None and project.newest_run() is None:
        return _own_build(project, progress)
    run = project.open_run(which)
    if which is None and (run.plan.commit != project.repository.head() or _is_edited(project)):
        progress.warn(
            f"the project has changed since the wheels of {run.plan.version} were built. "
            "`shiptank build` makes new ones."
        )
    return run


def _own_build(project: Project, progress: Progress) -> Run:
    run = Run(project.state / "sweep-wheels")
    reusable = run.folder / f"of-{project.repository.head()}"
    with project.exclusively():
        if (edited := _is_edited(project)) or not reusable.exists():
            backends = build_scratch_run(project, run, progress).plan.backends.values()
            if not edited and not any(backend.problem for backend in backends):
                reusable.touch()
    return run


def _is_edited(project: Project) -> bool:
    """In more than its sweeps and known failures, which are read from the checkout."""
    suites = project.settings.suites.values()
    folders = [suite.path for suite in suites if isinstance(suite, SweepsSettings)]
    folders.append(project.settings.gate.known_failures)
    elsewhere = project.repository.changes(project.root / folder for folder in folders)
    return not {*elsewhere}.isdisjoint(project.uncommitted())
