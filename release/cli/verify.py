from pathlib import Path

import click

from release.cli.output import Answer, answering
from tank.system.progress import Progress, printable


@click.command("verify")
@click.option(
    "--run",
    "which",
    metavar="VERSION",
    help="The release to verify. Default: the newest that was not rolled back.",
)
@answering()
def command(progress: Progress, which: str | None) -> Answer:
    """Read a release back from every destination, check its digests, and install it."""
    from release.commands.verify import Verification, release_to_verify
    from release.project.project import Project

    project = Project.at(Path.cwd())
    manifest = release_to_verify(project, which)
    verification = Verification(project, manifest, progress)
    verification.perform()
    faults, installs = list(map(printable, verification.faults)), verification.installs
    head = f"{'FAILED' if faults else 'VERIFIED'} {manifest.version}"
    lines = (
        f"{done['destination']}: {done['backend']} installs and imports on Python {done['python']}"
        for done in installs
    )
    return Answer(
        "\n  ".join([head, *faults, *lines]),
        {"version": manifest.version, "faults": faults, "installs": installs},
        int(bool(faults)),
    )
