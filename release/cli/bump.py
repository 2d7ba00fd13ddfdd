from pathlib import Path

import click

from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("bump")
@click.argument("how", metavar="major|minor|patch|X.Y.Z")
@click.option("--dry-run", is_flag=True, help="Print what would change, and write nothing.")
@click.option("--commit", is_flag=True, help="Commit the changed files.")
@click.option("--tag", is_flag=True, help="Commit them, and tag the commit.")
@answering()
def command(progress: Progress, how: str, dry_run: bool, commit: bool, tag: bool) -> Answer:
    from release.commands.bump import apply_bump, plan_bump
    from release.project.project import Project

    project = Project.at(Path.cwd())
    bump = plan_bump(project, how, commit=commit, tag=tag)
    if not dry_run:
        apply_bump(project, bump)
    files = [str(file.relative_to(project.root)) for file in bump.files]
    lines = [*files, *["a commit"] * bump.commit, *([f"the tag {bump.tag}"] if bump.tag else [])]
    head = f"{bump.old} -> {bump.new}" + (", if this were not a dry run" if dry_run else "")
    document = {"old": bump.old, "version": bump.new, "files": files, "tag": bump.tag}
    return Answer("\n  ".join([head, *lines]), {**document, "dry_run": dry_run})
