"""--report-file: e2eshark's summary.md, with its JSON report beside it."""

from pathlib import Path

from tank.formats.e2eshark import E2esharkReport
from tank.model.verdict import Verdict
from tank.system.files import write_atomic
from tank.system.progress import Progress


def write_report_files(file: Path, verdict: Verdict, progress: Progress) -> None:
    """A file that cannot be written is a warning: the verdict stands, and may be published."""
    lanes = [*dict.fromkeys(finding.lane for finding in verdict.findings)]
    if not lanes:
        progress.warn(f"{file} is not written, since no case was run.")
    for lane in lanes:
        path = file.with_stem(f"{file.stem}.{lane.slug}") if lanes[1:] else file
        beside = path.with_suffix(".json") if file.suffix else Path(f"{path}.json")
        report = E2esharkReport.of(verdict, lane)
        try:
            write_atomic(path, report.as_markdown())
            write_atomic(beside, report.as_json())
        except OSError as error:
            progress.warn(f"cannot write {path}: {error.strerror}. Check the folder.")
