"""What has gone out before, as the history and the destinations know it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import get_args

from packaging.version import Version

from release.checkout import ci, versions
from release.checkout.own_versions import DeclaredVersions, RunVersions
from release.checkout.version_places import unpacked_version
from release.manifest import MANIFEST, Manifest
from release.project.project import Project
from tank.history.records import Inputs
from tank.model.plan import Channel, Plan
from tank.system.errors import FailedError, InputError

SAVED_MANIFEST = f"release/{MANIFEST}"


def barred_error(bad: Inputs) -> FailedError:
    return FailedError(
        f"{bad.version} was rolled back, which bars its commit ({str(bad.commit)[:10]}) with the "
        "same dependencies from going out again. Nothing was published. Commit a fix."
    )


@dataclass(frozen=True)
class ReleaseLog:
    project: Project

    def released(self) -> list[Version]:
        """Every version whose bytes are fixed, even if it has not arrived everywhere."""
        held = (version for place in self.project.destinations for version in place.versions())
        return versions.parse_all([*self.project.history.saved(), *held])

    def unfinished(self) -> list[str]:
        history = self.project.history
        waiting = {*history.saved()} - {*history.finished()}
        waiting -= self.withdrawn() if waiting else set()
        return [str(version) for version in versions.parse_all(waiting)]

    def withdrawn(self) -> set[str]:
        recorded = (entry.inputs.version for entry in self.project.history.withdrawals())
        return {*recorded, *(v for place in self.project.destinations for v in place.withdrawn())}

    def barred(self) -> list[Inputs]:
        """What rolled-back releases were made from. Destinations know if the history is lost."""
        known = {e.inputs.version: e.inputs for e in self.project.history.withdrawals()}
        others = map(self.manifest, sorted(self.withdrawn() - known.keys()))
        return [*known.values(), *(manifest.inputs for manifest in others if manifest)]

    def refuse_barred(self, inputs: Inputs) -> None:
        barred = self.barred()
        # A good release may share its inputs with a bad one, if that was made with no change.
        out = barred and inputs.version in self.project.history.finished()
        for bad in barred:
            if bad.version == inputs.version or (inputs.same_as(bad) and not out):
                raise barred_error(bad)

    def manifest(self, version: str) -> Manifest | None:
        history = self.project.history
        saved = history.saved_run(version) if version in history.saved() else None
        if saved and (data := history.read_saved(saved, SAVED_MANIFEST)) is not None:
            return Manifest.parse(data, f"the manifest of {version} in {history.store.address}")
        held = (place.manifest(version) for place in self.project.destinations)
        return next(filter(None, held), None)

    def standing(self, channel: Channel) -> list[Version]:
        """The channel's releases that were not rolled back, lowest first."""
        withdrawn = self.withdrawn()
        return [v for v in versions.in_channel(self.released(), channel) if str(v) not in withdrawn]

    def last_release(self, channel: Channel, below: str | None = None) -> Manifest | None:
        candidates = reversed(self.standing(channel))
        if below and versions.is_dev_build(Version(below)):
            below = None  # It follows every release, though it sorts below them.
        earlier = (str(v) for v in candidates if below is None or v < Version(below))
        return next(filter(None, map(self.manifest, earlier)), None)

    def newest_release(self) -> Manifest | None:
        lasts = filter(None, map(self.last_release, get_args(Channel)))
        return max(lasts, key=lambda m: (m.created, m.channel), default=None)

    def last_good(self, plan: Plan) -> Inputs | None:
        """What to compare a run with: the last release, or with none yet the last pass."""
        if release := self.last_release(plan.channel, below=plan.version):
            return release.inputs
        passed = (r.inputs for r in self.project.history.attempts("passed") if r.releasable)
        return next((inputs for inputs in passed if inputs.version != plan.version), None)

    def next_version(self, today: date, run_number: int | None) -> str:
        """Refuses one that would not sort above the last nightly."""
        scheme, released = self.project.settings.version.scheme, self.released()
        count = ci.run_number() if run_number is None and scheme == "date" else run_number
        if count is None:
            tried = [*self.project.history.attempted(), *self.project.run_versions()]
            count = versions.next_count(today, [*released, *versions.parse_all(tried)])
        base = Version("0") if scheme == "date" else self._base(released)
        version = versions.nightly_version(scheme, today, count, base)
        versions.check_rises(version, released)
        return str(version)

    def dev_build_version(self) -> str:
        """From the checkout alone, since a pull request's job has no credentials."""
        declared = self.declared().release()
        base = versions.nightly_base(declared, self.tagged())
        return versions.dev_build_version(base, self.project.repository.head())

    def _base(self, released: list[Version]) -> Version:
        declared, known = self.declared().release(), [*released, *self.tagged()]
        if declared is None:
            self.refuse_missing_tags(known)
        return versions.nightly_base(declared, known)

    def refuse_missing_tags(self, known: Iterable[Version]) -> None:
        """For a project whose version comes from its tags. `known` are the releases in sight."""
        if not versions.in_channel(known, "stable") and self.project.repository.is_shallow():
            raise InputError(
                f"{self.project.repository.top} is a shallow clone without a release's tag, and "
                "the version comes from the tags. Run `git fetch --unshallow --tags`, or check "
                "out with `fetch-depth: 0`."
            )

    def tagged(self) -> list[Version]:
        """An unpacked source distribution has no tags, and its PKG-INFO stands in for one."""
        root, how = self.project.root, self.project.settings.version
        found = [*map(how.version_in, self.project.repository.tags())]
        return versions.parse_all(filter(None, [*found, unpacked_version(root).read()]))

    def check_stable(self, version: str, commit: str) -> None:
        """Refuses a stable version that would go backwards, or whose tag names another commit."""
        versions.check_rises(Version(version), self.released())
        tag = self.project.settings.version.tag_for(version)
        tagged = self.project.repository.commit_of(f"refs/tags/{tag}")
        if tagged not in (None, commit):
            raise InputError(
                f"the tag {tag} is on {str(tagged)[:10]}, and this release is of {commit[:10]}. "
                "Release the tagged commit, or choose another version."
            )

    def declared(self) -> DeclaredVersions:
        return DeclaredVersions(self.project.root, self.project.settings)

    def run_versions(self, release: str, declared: DeclaredVersions | None = None) -> RunVersions:
        """Each distribution's version in a run of `release`. By default, as the tree declares."""
        declared = declared or self.declared()
        own = declared.own_by_name()
        is_numbered = own and Version(release).is_prerelease
        released = self._by_distribution(self._stable()) if is_numbered else {}
        chosen = {
            name: versions.own_version(version, Version(release), released.get(name, ()))
            for name, version in own.items()
        }
        return declared.for_run(release, chosen)

    def check_each_rises(self, chosen: RunVersions) -> None:
        """Where distributions have their own versions, that the release's rises is not enough."""
        if not chosen.own:
            return
        channel = versions.channel_of(Version(chosen.release))
        earlier = self._stable() if channel == "stable" else self.standing(channel)[-1:]
        released = self._by_distribution(earlier)
        for path, name in chosen.names.items():
            version, last = Version(chosen.of_name(name)), max(released[name], default=None)
            if last and version <= last:
                raise InputError(
                    f"{name} would be released as {version}, which does not sort above its last "
                    f"release, {last}. Raise it with `shiptank bump --path {path}`; or, to give "
                    "every distribution one version, set `lockstep = true` in [version]."
                )

    def _stable(self) -> list[Version]:
        return versions.in_channel(self.released(), "stable")

    def _by_distribution(self, releases: Iterable[Version]) -> dict[str, list[Version]]:
        found = defaultdict(list)
        for manifest in filter(None, map(self.manifest, map(str, releases))):
            for part in manifest.backends.values():
                for wheel in part.wheels:
                    found[wheel.name].append(Version(Version(wheel.version).public))
        return found
