"""Turns a published nightly into a stable release, without rebuilding."""

import functools
from dataclasses import replace
from datetime import UTC, datetime

from packaging.version import Version

from release.checkout import versions
from release.manifest import Manifest
from release.project.project import Project
from release.project.release_log import ReleaseLog
from release.project.run import Run
from release.steps import gate
from release.steps.build.backend import BackendBuilder
from release.steps.judge import judge_run
from release.steps.publish.publish_run import finish_saved, publish_run
from release.steps.validate import Validation
from release.wheels.contents import read_wheel
from release.wheels.difference import ORIGIN
from release.wheels.stamp import stamp
from tank.model.plan import Backend, Benchmarks, Check, Promotion
from tank.reports.report import Report
from tank.runner.options import Options
from tank.system.errors import FailedError, InputError, did_you_mean
from tank.system.files import copy_atomic, files_under, remove
from tank.system.progress import Progress
from tank.validate import Selection


def promote(project: Project, nightly: str, version: str, progress: Progress) -> Report:
    """The new wheels go through the whole gate. Only GPU lanes keep the nightly's results."""
    releases = ReleaseLog(project)
    with project.exclusively():
        begun = releases.manifest(version) if version in project.history.saved() else None
        if begun and begun.promoted_from == nightly:
            return finish_saved(project, version, progress)
        manifest = _published_nightly(project, nightly)
        releases.check_stable(version, manifest.commit)
        for destination in project.destinations_for("stable"):
            destination.preflight()
        with progress.step(f"restamp {nightly} as {version}"), project.cache.scratch() as scratch:
            run = _restamped(project, _restored(project, nightly, Run(scratch)), version)
        unserved = Validation(run, project, Selection(), Options(), progress).perform(resume=True)
        return publish_run(project, run, progress, judge_run(project, run, unserved))


def _published_nightly(project: Project, nightly: str) -> Manifest:
    releases, history = ReleaseLog(project), project.history
    whole = versions.parse_all({*history.saved()} & {*history.finished()})
    known = [str(version) for version in versions.in_channel(whole, "nightly")]
    if nightly not in known or (manifest := releases.manifest(nightly)) is None:
        raise InputError(
            f"{history.store.address} has no published nightly {nightly}, and its evidence is "
            f"needed. {did_you_mean(nightly, known)}"
        )
    releases.refuse_barred(manifest.inputs)
    if not project.repository.has(manifest.commit):
        raise InputError(f"{nightly} is of {manifest.commit[:10]}, which is not here. Fetch it.")
    return manifest


def _restored(project: Project, nightly: str, run: Run) -> Run:
    saved = project.history.saved_run(nightly)
    assert saved is not None
    project.history.restore(saved.evidence(), run.folder)
    if reasons := gate.judge(run.plan, run.evidence(), run.waivers()).reasons:
        raise FailedError(f"the saved run of {nightly} no longer passes: {reasons[0].message}.")
    return run


def _restamped(project: Project, old: Run, version: str) -> Run:
    plan, run = old.plan, project.run_for(version)
    carried = tuple(lane for lane in plan.lanes if not plan.targets[lane.target].is_cpu)
    remove(run.folder)
    kept = ("hooks/", "engines/", "files/", "waivers.json", "results/checks/")
    kept_lanes = tuple(f"results/{lane.slug}{end}" for lane in carried for end in "/.")
    for name, path in files_under(old.folder).items():
        if name.startswith((*kept, *kept_lanes)):
            copy_atomic(path, run.folder / name)
    backends = {}
    for name, backend in plan.backends.items():
        restamped = _backend(backend, old, run, version)
        backends[name] = _with_new_sdists(project, restamped, str(plan.commit), run, version)
    proofs = (
        Check(name="only versions changed", when="promotion", backend=b) for b in plan.backends
    )
    plan.with_(
        version=version,
        channel="stable",
        created=datetime.now(UTC),
        backends=backends,
        benchmarks=Benchmarks(),  # The code is the nightly's, which was held to them.
        checks=(*proofs, *plan.checks),
        promotion=Promotion(nightly=plan.version, carried=carried, originals=plan.backends),
    ).write(run.plan_file)
    return run


def _backend(backend: Backend, old: Run, run: Run, version: str) -> Backend:
    """Ready-made wheels keep their bytes. A file with the nightly's version in its name is left."""
    labelled = {
        wheel.name: versions.labelled(version, Version(wheel.version).local or "")
        for wheel in backend.wheels
    }
    wheels = []
    for wheel in backend.wheels:
        path = old.folder / wheel.path
        copy_atomic(path, run.folder / ORIGIN / wheel.path)
        if not backend.ready_made:
            path = stamp(
                read_wheel(path), old.folder / "stamped", labelled[wheel.name], labelled, ()
            )
        file = run.take(path, f"wheels/{backend.name}/{path.name}")
        wheels.append(wheel.with_(**file.model_dump(), version=str(read_wheel(path).version)))
    files = [file for file in backend.files if old.plan.version not in file.filename]
    for file in files:
        copy_atomic(old.folder / file.path, run.folder / file.path)
    return backend.with_(wheels=tuple(wheels), files=tuple(files))


def _with_new_sdists(
    project: Project, backend: Backend, commit: str, run: Run, version: str
) -> Backend:
    """An sdist cannot be stamped, so it is built again, by the settings of the nightly's commit."""
    if not backend.sdists:
        return backend
    repository = project.repository
    clone = functools.partial(repository.clone, commit)
    with project.cache.scratch() as scratch:
        then = replace(project, settings=Project.at(clone(scratch / "source")).settings)
    builder = BackendBuilder(then, run, backend.name, version, repository.timestamp(commit), clone)
    return backend.with_(sdists=builder.sdists(backend.wheels))
