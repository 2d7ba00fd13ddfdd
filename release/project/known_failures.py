"""The failures that a new plan excuses: those in the project's files, or the last release's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from release.project.project import Project
from release.project.release_log import ReleaseLog
from tank.history.records import Record, Row
from tank.model.plan import Channel, Expectations, KnownFailure
from tank.model.result import Lane
from tank.model.verdict import Outcome
from tank.system.errors import InputError

_SETTING = '[gate] against = "last-release"'
_WAY_ROUND = 'with against = "files", after `shiptank tank expect`'


def to_excuse(
    project: Project, written: Mapping[str, Expectations], channel: Channel
) -> dict[str, Expectations]:
    """`written` is what the project's files say, by lane."""
    record = None
    if project.settings.gate.against == "last-release":
        record = last_release_record(project, channel, _SETTING, _WAY_ROUND)
    if record is None:
        return dict(written)
    return carried_over(written, record.inputs.version, record.rows)


def carried_over(
    written: Mapping[str, Expectations], version: str, rows: Iterable[Row]
) -> dict[str, Expectations]:
    """The files speak only where the release does not: of new, skipped and waived cases.

    A lane that the release did not have takes the record of its backend and target.
    """
    by_lane = defaultdict(list)
    for row in rows:
        by_lane[row.lane].append(row)
    excused = {}
    for lane in dict.fromkeys([*written, *by_lane]):
        base = str(Lane.parse(lane).base)
        expected = written.get(lane) or written.get(base) or Expectations()
        known = dict(expected.failures)
        for row in by_lane.get(lane) or by_lane.get(base, []):
            if row.outcome in (Outcome.PASSED, Outcome.FIXED):
                known.pop(row.case, None)
            elif row.outcome is Outcome.KNOWN and row.stage:
                reason = f"it failed in {version} too"
                known[row.case] = KnownFailure(stage=row.stage, reason=reason)
        excused[lane] = expected.with_(failures=known)
    return excused


def last_release_record(
    project: Project, channel: Channel, setting: str, way_round: str
) -> Record | None:
    """None before the first release. An older release never stands in for a lost one."""
    releases = ReleaseLog(project)
    standing = releases.standing(channel)
    manifest = releases.manifest(str(standing[-1])) if standing else releases.newest_release()
    if manifest is None and not standing:
        return None
    version = manifest.version if manifest else str(standing[-1])
    for record in project.history.attempts("passed"):
        made_from = record.inputs
        if made_from.version == version and (not manifest or made_from.same_as(manifest.inputs)):
            return record
    raise InputError(
        f"{setting} needs the results of {version}, and {project.history.store.address} has none. "
        f"Restore the history; or make one release {way_round}."
    )
