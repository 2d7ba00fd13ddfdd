"""Removes old nightlies."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from packaging.version import Version

from release.checkout import versions
from release.manifest import Manifest
from release.project.project import Project
from release.project.release_log import ReleaseLog
from tank.system.files import remove
from tank.system.progress import Progress


@dataclass(frozen=True)
class Retention:
    """With both, a nightly that either would keep is kept."""

    today: date
    last: int | None = None
    days: int | None = None

    def expired(
        self, released: Sequence[Version], withdrawn: Collection[str], protected: Collection[str]
    ) -> list[Version]:
        nightlies = versions.in_channel(released, "nightly")
        standing = [version for version in nightlies if str(version) not in withdrawn]
        # The highest stays even if it was rolled back, so that the next still sorts above it.
        kept = {*standing[-max(2, self.last or 0) :], *nightlies[-1:]}
        return [v for v in nightlies if not (v in kept or str(v) in protected or self._recent(v))]

    def _recent(self, version: Version) -> bool:
        if self.days is None:
            return False
        first = self.today - timedelta(days=min(self.days, (self.today - date.min).days))
        day, _ = versions.day_and_count(version) or (0, 0)
        return day > first.year * 10000 + first.month * 100 + first.day


@dataclass(frozen=True)
class Pruning:
    releases: list[Manifest]
    runs: list[str]  # Local folders, of blocked nights too.


def plan_prune(project: Project, retention: Retention) -> Pruning:
    """Only a version with a manifest of ours is a candidate: the rest we did not publish."""
    releases, history = ReleaseLog(project), project.history
    rolling_back = (
        v for e in history.withdrawals() if not e.done for v in (e.to, e.inputs.version)
    )
    unfinished = [life.version for life in releases.unfinished()]
    protected = {*unfinished, *rolling_back, history.baseline() or ""}
    nightlies = versions.in_channel(releases.released(), "nightly")
    manifests = {v: manifest for v in nightlies if (manifest := releases.manifest(str(v)))}
    withdrawn = {*releases.withdrawn(), *unfinished}
    expired = retention.expired(list(manifests), withdrawn, protected)
    kept = {*map(str, manifests.keys() - {*expired}), *protected}
    runs = retention.expired(versions.parse_all(project.run_versions()), (), kept)
    return Pruning([manifests[version] for version in expired], list(map(str, runs)))


def prune(project: Project, pruning: Pruning, progress: Progress) -> None:
    """Unlists everywhere before it deletes anywhere, so that no index names a missing file."""
    destinations = project.destinations_for("nightly")
    with progress.step("unlist"):
        for manifest in pruning.releases:
            for destination in destinations:
                destination.unlist(manifest)
    with progress.step("delete"):
        for manifest in pruning.releases:
            for destination in destinations:
                destination.delete(manifest)
        project.history.forget({manifest.version for manifest in pruning.releases})
        for version in pruning.runs:
            remove(project.run_for(version).folder)
