from pathlib import Path

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("promote")
@click.argument("nightly")
@click.option("--as", "version", required=True, metavar="X.Y.Z", help="The stable version.")
@click.option(
    "--pin",
    "pins",
    multiple=True,
    metavar="NAME==VERSION",
    help="Give a dependency its stable version. Everything is then validated again.",
)
@options.run_store
@answering(verdict=True)
def command(
    progress: Progress, nightly: str, version: str, pins: tuple[str, ...], run_store: str | None
) -> Answer:
    from release.checkout.versions import stable_version
    from release.commands.promote import promote
    from release.project.project import Project
    from release.project.run_store import sharing_promotion

    project, version = Project.at(Path.cwd()), stable_version(version)
    with sharing_promotion(project, version, run_store):
        report = promote(project, nightly, version, progress, pins)
    return Answer.of(report, progress)
