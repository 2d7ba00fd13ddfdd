from pathlib import Path
from typing import Any

import click

from release.cli import options
from release.cli.output import Answer, answering
from tank.system.errors import ShiptankError
from tank.system.progress import Progress, printable
from tank.system.text import count, some


@click.group("tank")
def command() -> None:
    """List and fetch cases, and record known failures."""


@command.command("list")
@options.choosing_cases
@answering()
def list_(progress: Progress, **chosen: Any) -> Answer:
    """List the tank's cases. Downloads no model."""
    from release.project import Project
    from tank.validate import Selection

    project = Project.at(Path.cwd())
    cases = Selection(**chosen).cases(project.cases, list(project.settings.suites))
    rows = [{"suite": c.suite, "case": c.name, "kind": c.kind, "skip": c.skip} for c in cases]
    return Answer("\n".join(case.id for case in cases), {"cases": rows})


@command.command("fetch")
@options.choosing_cases
@answering()
def fetch(progress: Progress, **chosen: Any) -> Answer:
    """Put the cases' files and expected outputs in the cache."""
    from release.project import Project
    from tank.sources import fetch_case
    from tank.validate import Selection

    project = Project.at(Path.cwd())
    selected = Selection(**chosen).cases(project.cases, list(project.settings.suites))
    cases, errors = [case for case in selected if not case.skip], {}
    with progress.counting("fetch", len(cases)) as advance:
        for case in cases:
            try:
                fetch_case(case, project.cache, root=project.root)
            except ShiptankError as error:
                errors[case.id] = error
                progress.say(f"error: {error}")
            advance(1)
    fetched = [case.id for case in cases if case.id not in errors]
    return Answer(
        f"Fetched {len(fetched)} of {count(len(cases), 'case')} into {project.cache.root}",
        {"fetched": fetched, "errors": {case: printable(str(e)) for case, e in errors.items()}},
        min((error.code for error in errors.values()), default=0),
    )


@command.command("expect")
@options.run
@options.choosing_lanes
@options.choosing_cases
@click.option("--reason", metavar="TEXT", help="For the new entries. By default, their errors.")
@answering()
def expect(progress: Progress, which: str | None, reason: str | None, **chosen: Any) -> Answer:
    """Record a run's failures as known, and drop those that now pass."""
    from release.project import Project
    from release.validating.expect import expect
    from tank.validate import Selection

    project = Project.at(Path.cwd())
    updates = expect(project, project.open_run(which), Selection(**chosen), reason)
    lines = []
    for update in updates:
        lines.append(f"{update.file}: {len(update.added)} recorded, {len(update.removed)} removed")
        if update.refused:
            progress.warn(f"not recorded, since they failed at setup: {some(update.refused)}")
    if any(update.added or update.removed for update in updates):
        lines.append("Read the change, commit it, and run a new nightly.")
    rows = [{**vars(u), "lane": str(u.lane), "file": str(u.file)} for u in updates]
    return Answer("\n".join(lines), {"lanes": rows})
