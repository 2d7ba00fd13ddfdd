from datetime import date
from pathlib import Path

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("next-version")
@options.dating
@answering()
def command(progress: Progress, today: date, run_number: int | None) -> Answer:
    from release.project.project import Project
    from release.project.release_log import ReleaseLog

    version = ReleaseLog(Project.at(Path.cwd())).next_version(today, run_number)
    return Answer(version, {"version": version})
