import click

from release.cli import report_history, report_results, report_site


@click.group("report")
def command() -> None:
    """Merge, compare and share results, and write the dashboard."""


command.add_command(report_results.merge)
command.add_command(report_results.compare)
command.add_command(report_history.baseline)
command.add_command(report_history.flaky)
command.add_command(report_history.push)
command.add_command(report_history.export)
command.add_command(report_site.command)
