from pathlib import Path
from typing import Literal

import click

from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("rollback")
@click.option(
    "--to", metavar="VERSION", help="The version to return to. Default: the one before the latest."
)
@click.option("--channel", type=click.Choice(["nightly", "stable"]), help="Default: nightly.")
@click.option("--reason", metavar="TEXT", help="The yank reason, which pip shows.")
@answering()
def command(
    progress: Progress,
    to: str | None,
    channel: Literal["nightly", "stable"] | None,
    reason: str | None,
) -> Answer:
    from release.commands.rollback import rollback
    from release.project.project import Project

    done = rollback(Project.at(Path.cwd()), to, channel, reason, progress)
    withdrawn = ", ".join(done.withdrawn)
    head = (
        f"ROLLED BACK to {done.to}. Withdrawn: {withdrawn}."
        if withdrawn
        else f"Already at {done.to}."
    )
    return Answer(
        "\n".join([head, *(f"Left to do by hand at {line}" for line in done.by_hand)]),
        {"version": done.to, "withdrawn": done.withdrawn, "by_hand": done.by_hand},
    )
