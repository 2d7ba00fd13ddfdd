from pathlib import Path
from typing import TYPE_CHECKING

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.progress import Progress

if TYPE_CHECKING:
    from tank.model.plan import Channel


@click.command("resume")
@options.channels
@answering()
def command(progress: Progress, channels: tuple["Channel", ...]) -> Answer:
    from release.project.project import Project

    history = Project.at(Path.cwd()).history
    lifted = [channel for channel in channels if history.hold_on(channel)]
    for channel in lifted:
        history.lift_hold(channel)
    text = f"RESUMED {' and '.join(lifted)}. The next night publishes again."
    return Answer(text if lifted else "Nothing is on hold.", {"resumed": lifted})
