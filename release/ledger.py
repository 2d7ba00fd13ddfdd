"""What has gone out before, as the history and the destinations know it."""

from dataclasses import dataclass
from datetime import date

from packaging.version import InvalidVersion, Version

from release import ci, versions
from release.manifest import MANIFEST, Manifest
from release.project import Project
from release.version_files import Place, static_places
from tank.history.records import Inputs
from tank.model.plan import Channel, Plan
from tank.system.errors import InputError

SAVED_MANIFEST = f"release/{MANIFEST}"


@dataclass(frozen=True)
class Ledger:
    project: Project

    def released(self) -> list[Version]:
        """Every version whose bytes are fixed, even if it has not arrived everywhere."""
        held = (version for place in self.project.destinations for version in place.versions())
        return versions.parse_all([*self.project.history.saved(), *held])

    def unfinished(self) -> list[str]:
        history = self.project.history
        return [str(v) for v in versions.parse_all({*history.saved()} - {*history.finished()})]

    def manifest(self, version: str) -> Manifest | None:
        history = self.project.history
        if saved := history.saved_run(version):
            where = f"the manifest of {version} in {history.store.address}"
            return Manifest.parse(history.read_saved(saved, SAVED_MANIFEST), where)
        return next(
            filter(None, (place.manifest(version) for place in self.project.destinations)), None
        )

    def last_release(self, channel: Channel, below: str | None = None) -> Manifest | None:
        candidates = reversed(versions.in_channel(self.released(), channel))
        earlier = (str(v) for v in candidates if below is None or v < Version(below))
        return next(filter(None, map(self.manifest, earlier)), None)

    def last_good(self, plan: Plan) -> Inputs | None:
        """What to compare a run with: the last release, or with none yet the last pass."""
        if release := self.last_release(plan.channel, below=plan.version):
            return release.inputs
        passed = (record.inputs for record in self.project.history.passed_attempts())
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

    def _base(self, released: list[Version]) -> Version:
        how = self.project.settings.version
        tagged = filter(None, map(how.version_in, self.project.repository.tags()))
        return versions.nightly_base(self.declared(), [*released, *versions.parse_all(tagged)])

    def version_places(self) -> list[Place]:
        """Where the project keeps its own version. The first is the one that is read."""
        root, settings = self.project.root, self.project.settings
        named = [Place.parse(text, root) for text in settings.version.write]
        paths = dict.fromkeys(path for b in settings.backends.values() for path in b.paths)
        found = [place for path in paths for place in static_places(root / path)]
        base = [Place.parse(settings.version.base, root)] if settings.version.base else []
        if base and base[0].read() is None:
            raise InputError(f'[version] base: there is no version in "{settings.version.base}".')
        return [place for place in (*base, *found, *named) if place.read()]

    def declared(self) -> Version | None:
        for place in self.version_places()[:1]:
            try:
                return Version(str(place.read()))
            except InvalidVersion as error:
                raise InputError(
                    f'{place.path}: "{place.read()}" is no version under PEP 440. Correct it.'
                ) from error
        return None
