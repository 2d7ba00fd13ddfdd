from datetime import date
from pathlib import Path

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("next-version")
@click.option("--if-changed", is_flag=True, help="Also print whether `nightly` would build at all.")
@options.dating
@answering()
def command(progress: Progress, if_changed: bool, today: date, run_number: int | None) -> Answer:
    from release.project.numbering import Numbering
    from release.project.project import Project

    project = Project.at(Path.cwd())
    version = Numbering(project).next_version(today, run_number)
    if not if_changed:
        return Answer(version, {"version": version})
    from release.nightly import NightlyRequest, already_released

    last = already_released(project, NightlyRequest(today))
    if last:
        progress.say(f"Nothing has changed since {last.version}.")
    return Answer(version, {"version": version, "unchanged": last is not None})
