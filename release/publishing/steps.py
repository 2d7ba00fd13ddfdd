"""Publishes a run, or finishes publishing one. Every step can be repeated."""

from dataclasses import replace
from typing import Any

from release.destinations.base import Destination
from release.judging import judge_run, write_reports
from release.manifest import MANIFEST, Manifest, Release
from release.project import Project
from release.publishing.freeze import freeze
from release.run import Run
from tank.model.verdict import Passed
from tank.reports.report import Report
from tank.system.errors import InputError
from tank.system.progress import Progress


def publish_run(
    project: Project, run: Run, progress: Progress, judged: Report | None = None
) -> Report:
    """Judges from the evidence, unless this very process just has. verdict.json is never read."""
    if run.plan.unreleasable:
        raise InputError(
            f"{run.plan.version} cannot be released: {run.plan.unreleasable}. "
            "Commit, and build again."
        )
    report = judged or judge_run(project, run)
    if not isinstance(report.verdict, Passed):
        return report
    destinations = project.destinations_for(run.plan.channel)
    if not destinations or not any(backend.publish for backend in run.plan.backends.values()):
        return replace(report, closing="The settings publish it nowhere.")
    with progress.step("freeze"):
        release = _frozen(project, run, report.verdict)
    _deliver(release, destinations, progress)
    project.history.finish(run.plan.version)
    names = tuple(destination.name for destination in destinations)
    report = replace(report, published=names, closing=f"Published to {', '.join(names)}.")
    write_reports(run, report)
    return report


def finish_saved(project: Project, version: str, progress: Progress) -> Report:
    """Publishes the run that the history holds, since a new build would give other bytes."""
    saved = project.history.saved_run(version)
    assert saved is not None
    run = project.run_for(version)
    with progress.step(f"restore {version}"):
        project.history.restore(saved, run.folder)
    return publish_run(project, run, progress)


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
        release = freeze(project, run, passed)
        _refuse_if_taken(project, release.manifest)
        saved = history.save(plan.version, plan.digest(), run.folder)
    if saved.identity != plan.digest():
        raise InputError(
            f"{history.store.address} already holds {plan.version} with other bytes, and a "
            "version's bytes never change. Build again under a new version."
        )
    frozen = tuple(file for file in saved.files if file.path.startswith("release/"))
    history.restore(saved.with_(files=frozen), run.folder)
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
