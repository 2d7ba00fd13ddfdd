from datetime import UTC, datetime
from pathlib import Path

import click

from release.cli.output import Answer, answering
from tank.system.errors import InputError
from tank.system.progress import Progress
from tank.system.text import count


@click.command("prune")
@click.option(
    "--keep",
    "--keep-last",
    type=click.IntRange(min=0),
    metavar="N",
    help="Keep the last N nightlies.",
)
@click.option(
    "--days",
    "--keep-days",
    type=click.IntRange(min=0),
    metavar="D",
    help="Keep the nightlies of the last D days.",
)
@click.option("--yes", is_flag=True, help="Really remove. Without it, a dry run.")
@answering()
def command(progress: Progress, keep: int | None, days: int | None, yes: bool) -> Answer:
    """Remove old nightlies.

    It never removes the latest or the one before it, the baseline, a stable or unfinished release,
    or anything that shiptank did not publish.
    """
    from release.commands.prune import Retention, plan_prune, prune
    from release.project.project import Project

    if keep is None and days is None:
        raise InputError("say what to keep, with --keep N, --days D or both.")
    project = Project.at(Path.cwd())
    with project.exclusively(), project.publishing():
        pruning = plan_prune(project, Retention(datetime.now(UTC).date(), keep, days))
        if yes:
            prune(project, pruning, progress)
    releases = [manifest.version for manifest in pruning.releases]
    what = f"{count(len(releases), 'release')} and {count(len(pruning.runs), 'local run')}"
    head = f"Removed {what}." if yes else f"Would remove {what}. Add --yes to do it."
    return Answer(
        "\n  ".join([head, *releases]), {"releases": releases, "runs": pruning.runs, "removed": yes}
    )
