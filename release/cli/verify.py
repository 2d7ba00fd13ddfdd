from pathlib import Path

import click

from release.cli.output import Answer, answering
from tank.system.errors import InputError
from tank.system.progress import Progress


@click.command("verify")
@click.option("--run", "which", metavar="VERSION", help="By default the last nightly release.")
@answering()
def command(progress: Progress, which: str | None) -> Answer:
    from release.ledger import Ledger
    from release.project import Project
    from release.publishing.steps import faults_of

    project = Project.at(Path.cwd())
    ledger = Ledger(project)
    manifest = ledger.manifest(which) if which else ledger.last_release("nightly")
    if manifest is None:
        raise InputError(
            f"{which or 'nothing'} has {'not ' * bool(which)}been released. Publish first."
        )
    faults = faults_of(project, manifest)
    head = f"{'FAILED' if faults else 'VERIFIED'} {manifest.version}"
    return Answer(
        "\n  ".join([head, *faults]),
        {"version": manifest.version, "faults": faults},
        int(bool(faults)),
    )
