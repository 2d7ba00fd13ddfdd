"""Moves every pointer back to an earlier good release, and yanks what came after it."""

from dataclasses import dataclass

from packaging.version import Version

from release.checkout import versions
from release.manifest import Manifest
from release.project.project import Project
from release.project.release_log import ReleaseLog
from release.steps.publish.publish_run import faults_of, finish_saved
from tank.history.store import WithdrawnInputs
from tank.model.plan import Channel
from tank.system.errors import FailedError, InputError, did_you_mean
from tank.system.progress import Progress
from tank.system.secrets import mask


@dataclass(frozen=True)
class RolledBack:
    to: str
    withdrawn: list[str]
    by_hand: list[str]  # What the destinations could not do.


def rollback(
    project: Project,
    to: str | None,
    channel: Channel | None,
    reason: str | None,
    progress: Progress,
) -> RolledBack:
    """Run again after a failure, it finishes that rollback, and does not go one further back."""
    history = project.history
    with project.exclusively():
        pending = [entry for entry in history.withdrawals() if not entry.done]
        if pending and to not in (None, pending[0].to):
            raise InputError(f"the rollback to {pending[0].to} is unfinished. Run it again first.")
        good = _whole(
            project, _target(project, pending[0].to if pending else to, channel), progress
        )
        later = [v for v in ReleaseLog(project).standing(good.channel) if v > Version(good.version)]
        for bad in filter(None, (ReleaseLog(project).manifest(str(v)) for v in reversed(later))):
            said = mask(reason or f"rolled back to {good.version}")
            pending.append(WithdrawnInputs(inputs=bad.inputs, to=good.version, reason=said))
            history.withdraw(pending[-1])
        by_hand = [line for entry in pending for line in _withdraw(project, entry, good, progress)]
        for entry in pending:
            history.withdraw(entry.with_(done=True))
    return RolledBack(good.version, [entry.inputs.version for entry in pending], by_hand)


def _target(project: Project, to: str | None, channel: Channel | None) -> Manifest:
    releases = ReleaseLog(project)
    named = versions.parse_all([to] if to else [])
    if channel is None:
        channel = versions.channel_of(named[0]) if named else _only_channel(releases)
    standing, unfinished = list(map(str, releases.standing(channel))), releases.unfinished()
    if to and (not named or str(named[0]) not in standing or str(named[0]) in unfinished):
        raise InputError(f"{to} is no whole, standing release. {did_you_mean(to, standing)}")
    earlier = [str(named[0])] if to else [v for v in reversed(standing[:-1]) if v not in unfinished]
    if (good := next(filter(None, map(releases.manifest, earlier)), None)) is None:
        raise InputError(f"there is no earlier {channel} release to go back to. Release a fix.")
    return good


def _only_channel(releases: ReleaseLog) -> Channel:
    return (
        "stable" if releases.standing("stable") and not releases.standing("nightly") else "nightly"
    )


def _whole(project: Project, good: Manifest, progress: Progress) -> Manifest:
    """No pointer may name a release that is not all there."""
    if faults := faults_of(project, good):
        progress.say(f"{good.version} is not complete: {faults[0]}.")
        if good.version not in project.history.saved():
            raise FailedError(f"{good.version} cannot be restored. Choose another with --to.")
        if reasons := finish_saved(project, good.version, progress).verdict.reasons:
            raise FailedError(f"{good.version} no longer passes: {reasons[0].message}.")
    return good


def _withdraw(
    project: Project, entry: WithdrawnInputs, good: Manifest, progress: Progress
) -> list[str]:
    bad = ReleaseLog(project).manifest(entry.inputs.version)
    by_hand = []
    with progress.step(f"withdraw {entry.inputs.version}"):
        for place in project.destinations_for(good.channel):
            left = place.withdraw(bad, good, entry.reason) if bad else []
            by_hand += [f"{place.name}: {line}" for line in left]
    return by_hand
