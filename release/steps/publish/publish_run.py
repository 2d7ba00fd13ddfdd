"""Publishes a run, or finishes publishing one. Every step can be repeated."""

from dataclasses import replace
from typing import Any

from release.destinations.base import Destination, TakenError
from release.manifest import MANIFEST, Manifest, Release
from release.project.project import Project
from release.project.release_log import ReleaseLog
from release.project.run import Run
from release.steps import gate
from release.steps.judge import judge_run, write_reports
from release.steps.publish.freeze import freeze
from tank.history.records import Inputs
from tank.model.plan import Plan
from tank.model.verdict import Passed
from tank.reports.report import Report
from tank.system.errors import FailedError, InputError
from tank.system.progress import Progress


def publish_run(
    project: Project, run: Run, progress: Progress, judged: Report | None = None
) -> Report:
    """Judges from the evidence, unless this very process just has. verdict.json is never read."""
    _refuse_unreleasable(project, run.plan)
    report = judged or judge_run(project, run)
    if not isinstance(report.verdict, Passed):
        return report
    if not (destinations := _destinations(project, run.plan)):
        return replace(report, closing="The settings publish it nowhere.")
    with progress.step("freeze"):
        release = _frozen(project, run, report.verdict)
    try:
        _deliver(release, destinations, progress)
    except TakenError:
        if run.plan.version not in project.history.finished():
            project.history.abandon(run.plan.version)  # Or every later night would try again.
        raise
    project.history.finish(run.plan.version)
    names = tuple(destination.name for destination in destinations)
    report = replace(report, published=names, closing=f"Published to {', '.join(names)}.")
    write_reports(run, report)
    return report


def rehearse(project: Project, run: Run) -> tuple[Report, dict[str, list[str]]]:
    """What publishing would put where. Writes nothing, here or there."""
    _refuse_unreleasable(project, run.plan)
    verdict = gate.judge(run.plan, run.evidence(), run.waivers())
    report = Report(verdict, run.folder, closing="A dry run: nothing was published.")
    if not isinstance(verdict, Passed):
        return report, {}
    with project.cache.scratch() as scratch:
        manifest = freeze(project, run, verdict, scratch / "release").manifest
    return report, {
        place.name: place.describe(manifest) for place in _destinations(project, run.plan)
    }


def undraft_release(project: Project, version: str | None) -> tuple[str, list[str]]:
    """Makes a finished release public. Returns its version, and where that changed anything."""
    releases = ReleaseLog(project)
    manifest = releases.manifest(version) if version else releases.newest_release()
    if manifest is None or manifest.version in releases.unfinished():
        which = manifest.version if manifest else version or "nothing"
        raise InputError(
            f"there is no whole release ({which}) to make public. Run `publish` first."
        )
    releases.refuse_barred(manifest.inputs)
    if faults := faults_of(project, manifest):
        raise FailedError(f"{manifest.version} is not whole: {faults[0]}. Run `publish` again.")
    places = project.destinations_for(manifest.channel)
    if not (names := [place.name for place in places if place.undraft(manifest)]):
        raise InputError("no destination in the settings has drafts, so --undraft has no effect.")
    return manifest.version, names


def _refuse_unreleasable(project: Project, plan: Plan) -> None:
    if plan.unreleasable:
        raise InputError(
            f"{plan.version} cannot be released: {plan.unreleasable}. Commit, and build again."
        )
    ReleaseLog(project).refuse_barred(Inputs.of(plan))


def _destinations(project: Project, plan: Plan) -> list[Destination[Any]]:
    anything = any(backend.publish for backend in plan.backends.values())
    return project.destinations_for(plan.channel) if anything else []


def finish_saved(project: Project, version: str, progress: Progress) -> Report:
    """Publishes the run that the history holds, since a new build would give other bytes."""
    saved = project.history.saved_run(version)
    assert saved is not None
    run = project.run_for(version)
    with progress.step(f"restore {version}"):
        project.history.restore(saved, run.folder)
    return publish_run(project, run, progress)


def only_in_history(project: Project, which: str | None) -> str | None:
    """The saved run that `publish` means, on a machine that does not have its folder."""
    if which is None:
        unfinished = [] if project.newest_run() else ReleaseLog(project).unfinished()
        return unfinished[0] if unfinished else None
    is_here = project.run_for(which).plan_file.is_file()
    return which if not is_here and which in project.history.saved() else None


def faults_of(project: Project, manifest: Manifest) -> list[str]:
    return [
        f"{destination.name}: {fault}"
        for destination in project.destinations_for(manifest.channel)
        for fault in destination.verify(manifest)
    ]


def _frozen(project: Project, run: Run, passed: Passed) -> Release:
    """A release is frozen once. From then on, the history's copy is the release."""
    history, plan = project.history, passed.plan
    saved = history.saved_run(plan.version)
    if saved is None:
        release = freeze(project, run, passed, run.folder / "release")
        _refuse_if_taken(project, release.manifest)
        saved = history.save(plan.version, plan.digest(), run.files())
    if saved.identity != plan.digest():
        raise InputError(
            f"{history.store.address} already holds {plan.version} with other bytes, and a "
            "version's bytes never change. Build again under a new version."
        )
    history.restore(saved.release(), run.folder)
    return Release(Manifest.read(run.folder / "release" / MANIFEST), run.folder / "release")


def _refuse_if_taken(project: Project, manifest: Manifest) -> None:
    """Before the run is saved, or every later nightly would try to finish it, and fail."""
    for destination in project.destinations_for(manifest.channel):
        destination.preflight()
        destination.refuse_if_taken(manifest)


def _deliver(release: Release, destinations: list[Destination[Any]], progress: Progress) -> None:
    with progress.step("stage"):
        for destination in destinations:
            destination.stage(release)
    with progress.step("reveal"):
        for destination in destinations:
            destination.reveal(release)
        for destination in destinations:
            destination.point(release)
