from datetime import date
from pathlib import Path
from typing import Any

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("nightly")
@click.option("--no-publish", is_flag=True, help="Stop after the gate. Allows a dirty tree.")
@click.option("--even-if-unchanged", is_flag=True, help="Release though nothing has changed.")
@options.dating
@options.waiving
@options.running
@answering(verdict=True)
def command(
    progress: Progress,
    no_publish: bool,
    even_if_unchanged: bool,
    today: date,
    run_number: int | None,
    waive: tuple[str, ...],
    reasons: tuple[str, ...],
    **running: Any,
) -> Answer:
    """Version, build, validate, gate and publish. Run again, it resumes."""
    from release.nightly import Request, Unchanged, nightly
    from release.project import Project
    from tank.validate import Options

    request = Request(
        today, run_number, not no_publish, even_if_unchanged, waive, reasons, Options(**running)
    )
    outcome = nightly(Project.at(Path.cwd()), request, progress)
    if not isinstance(outcome, Unchanged):
        return Answer.of(outcome, progress)
    version = outcome.release.version
    document = {"version": version, "verdict": "passed", "reasons": [], "results": []}
    return Answer(
        f"UNCHANGED since {version}: the same commit and the same dependencies, so there is "
        "nothing to release. --even-if-unchanged releases anyway.",
        {**document, "unchanged": True, "published": [], "exit": 0},
    )
