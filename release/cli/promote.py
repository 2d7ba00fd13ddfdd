from pathlib import Path

import click

from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("promote")
@click.argument("nightly")
@click.option("--as", "version", required=True, metavar="X.Y.Z", help="The stable version.")
@answering(verdict=True)
def command(progress: Progress, nightly: str, version: str) -> Answer:
    from release.checkout.versions import stable_version
    from release.commands.promote import promote
    from release.project.project import Project

    report = promote(Project.at(Path.cwd()), nightly, stable_version(version), progress)
    return Answer.of(report, progress)
