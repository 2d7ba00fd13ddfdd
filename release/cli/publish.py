from pathlib import Path

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("publish")
@options.run
@options.waiving
@answering(verdict=True)
def command(
    progress: Progress, which: str | None, waive: tuple[str, ...], reasons: tuple[str, ...]
) -> Answer:
    from release.project import Project
    from release.publishing.steps import publish_run
    from release.run import waivers_for

    project = Project.at(Path.cwd())
    with project.exclusively():
        run = project.open_run(which)
        run.waive(waivers_for(waive, reasons, [case.id for case in run.plan.cases]))
        return Answer.of(publish_run(project, run, progress), progress)
