from dataclasses import replace
from datetime import date
from pathlib import Path

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("build")
@click.option(
    "--if-changed",
    is_flag=True,
    help="As nightly does: finish an unfinished release, and build only if something has changed.",
)
@options.run_store
@options.dating
@options.stable
@options.benchmark
@answering()
def command(
    progress: Progress,
    if_changed: bool,
    benchmark: bool,
    run_store: str | None,
    today: date,
    run_number: int | None,
    version: str | None,
) -> Answer:
    from release.cli.nightly import unchanged
    from release.commands import doctor
    from release.nightly import NightlyRequest, Unchanged, new_run, settle_earlier_nights
    from release.project.project import Project
    from release.project.run_store import RunStore
    from release.steps import gate
    from tank.model.verdict import Scope
    from tank.runner.options import Options

    project = Project.at(Path.cwd())
    runs = RunStore.writable(run_store) if run_store else None
    with project.exclusively():
        request = NightlyRequest(
            today, run_number, version, publish=if_changed, options=Options(benchmark=benchmark)
        )
        doctor.preflight(project, progress, validating=False, channels=request.channels)
        if if_changed and (settled := settle_earlier_nights(project, request, progress)):
            if isinstance(settled, Unchanged):
                return unchanged(settled)
            finished = Answer.of(settled, progress)
            return replace(finished, document={**finished.document, "unchanged": True})
        run = new_run(project, request, progress)
        if runs:
            with progress.step("upload the run"):
                runs.upload(run)
    plan = run.plan
    checks = tuple(check for check in plan.checks if check.when != "installed")
    built = gate.review(plan, run.evidence(), Scope(tuple(plan.backends), (), frozenset(), checks))
    wheels = {name: [w.path for w in backend.wheels] for name, backend in plan.backends.items()}
    reasons = [reason.message for reason in built.reasons]
    lines = [*reasons, *(path for paths in wheels.values() for path in paths)]
    return Answer(
        "\n  ".join([f"{'FAILED' if reasons else 'BUILT'} {plan.version} in {run.folder}", *lines]),
        {"version": plan.version, "folder": str(run.folder), "wheels": wheels, "reasons": reasons},
        built.code,
    )
