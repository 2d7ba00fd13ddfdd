from pathlib import Path
from typing import Any

import click

from release.cli import options
from release.cli.output import INTERRUPTED, Answer, answering
from tank.system.errors import UnavailableError
from tank.system.progress import Progress, printable


@click.command("bisect")
@options.one_case
@click.option(
    "--package",
    "packages",
    multiple=True,
    metavar="NAME",
    help="Search this dependency's releases. Repeat it to move several together.",
)
@click.option(
    "--good",
    metavar="END",
    help="A night or a commit; with --package, a version. Default: the last good night's.",
)
@click.option(
    "--bad", metavar="END", help="A commit; with --package, a version. Default: the run's."
)
@click.option("--pre", is_flag=True, help="Try pre-releases too.")
@answering()
def command(
    progress: Progress, which: str | None, packages: tuple[str, ...], **flags: Any
) -> Answer:
    """Find the commit, or the release of a dependency, that broke a case."""
    from packaging.utils import canonicalize_name

    from release.commands.bisect.bisection import Bisection
    from release.commands.bisect.start import BisectRequest, starting
    from release.project.project import Project

    names = tuple(dict.fromkeys(map(canonicalize_name, packages)))
    request = BisectRequest(run=which, packages=names, **flags)
    with starting(Project.at(Path.cwd()), request, progress) as start:
        bisection = Bisection.of(start, request)
        try:
            diagnosis = bisection.perform()
            code = 0 if diagnosis.is_answer else 1
        except KeyboardInterrupt:
            why = "interrupted. Run the same command again to resume: its builds are kept."
            diagnosis, code = bisection.cut_short(why), INTERRUPTED
        except UnavailableError as error:
            diagnosis, code = bisection.cut_short(printable(str(error))), error.code
    return Answer(diagnosis.text(), {**diagnosis.as_json(), "exit": code}, code)
