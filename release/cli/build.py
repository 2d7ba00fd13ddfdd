from datetime import date
from pathlib import Path

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("build")
@options.dating
@answering()
def command(progress: Progress, today: date, run_number: int | None) -> Answer:
    from release import doctor, gate
    from release.building.steps import build_run
    from release.ledger import Ledger
    from release.project import Project
    from tank.model.verdict import Scope

    project = Project.at(Path.cwd())
    with project.exclusively():
        doctor.preflight(project, progress, validating=False, publishing=False)
        run = build_run(project, Ledger(project).next_version(today, run_number), progress)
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
