from pathlib import Path

import click

from release.cli.output import Answer, answering
from tank.system.progress import Progress


@click.command("init")
@click.argument("folder", default=".", type=click.Path(path_type=Path), metavar="[DIR]")
@click.option("--starter", is_flag=True, help="Write a whole project, in a new git repository.")
@answering()
def command(progress: Progress, folder: Path, starter: bool) -> Answer:
    from release.starter.existing import write_settings
    from release.starter.whole import write_starter

    written = (write_starter if starter else write_settings)(folder.absolute())
    nightly = "shiptank nightly" if folder == Path() else f"shiptank -C {folder} nightly"
    advice = f"Next: {nightly}" if starter else f"Read it, commit it, then run: {nightly}"
    what = f"the starter project in {folder}" if starter else ", ".join(map(str, written))
    return Answer(f"Wrote {what}.\n{advice}", {"files": list(map(str, written))})
