import click

from release.cli.report import history, results, site


@click.group("report")
def command() -> None:
    """Merge, compare and share results, and write the dashboard."""


command.add_command(results.merge)
command.add_command(results.compare)
command.add_command(history.baseline)
command.add_command(history.flaky)
command.add_command(history.push)
command.add_command(history.export)
command.add_command(site.command)
