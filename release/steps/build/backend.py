"""Gets one backend's wheels into the run, with their dependencies locked."""

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from release.checkout.own_versions import RunVersions
from release.checkout.settings import BackendSettings
from release.checkout.version_places import likely_places
from release.checkout.versions import labelled
from release.project.project import Project
from release.project.run import Run
from release.steps.build.parts import PartStore
from release.steps.build.worker_code import with_engine_plugins, with_hooks
from release.wheels import dependencies
from release.wheels.audit import read_valid_wheel
from release.wheels.build import Build
from release.wheels.contents import BadWheelError, WheelInfo, installed_by, read_wheel
from release.wheels.intake import given_wheels, lock_all, wheel_files
from release.wheels.sdists import read_sdist
from release.wheels.stamp import stamp
from release.wheels.versioning import VersionWriter
from tank.environments.origins import Places, with_latest_pinned
from tank.environments.pythons import Python, find_python, planned_python
from tank.model.lock import Lock
from tank.model.plan import Backend, File, IndexFile, Wheel
from tank.system.errors import FailedError, InputError, UnavailableError, did_you_mean
from tank.system.text import some


def unbuilt_backend(name: str, settings: BackendSettings) -> Backend:
    """The backend as its settings alone describe it."""
    return Backend(
        name=name,
        engines=settings.engine,
        targets=settings.targets,
        origins=settings.origins,
        publish=settings.is_released,
        advisory=settings.advisory,
    )


def pythons_of(settings: BackendSettings) -> list[Python]:
    """Each Python on each platform. Where platforms are named, one need not be on this host."""
    found = {}
    for platform in settings.platforms or [""]:
        for request in settings.pythons or [None]:
            python = planned_python(request, platform)
            found[python.name] = python
    return list(found.values())


def ready_made(root: Path, settings: BackendSettings) -> list[Path]:
    wheels = []
    for pattern in settings.wheels:
        if not (matches := first_matches(pattern, [root])):
            raise _no_match(pattern, "wheels")
        wheels += wheel_files(matches.values())
    return list(dict.fromkeys(wheels))


@dataclass
class BuiltWheels:
    """What the builds of one backend have made so far, here and on other hosts."""

    wheels: dict[str, WheelInfo] = field(default_factory=dict)  # By filename.
    paths: set[str] = field(default_factory=set)  # Those of `paths` that were built.
    folders: list[Path] = field(default_factory=list)  # Where builds here may have left files.
    parts: list[Path] = field(default_factory=list)  # The files that came with each part.

    def serves(self, python: Python, paths: Sequence[str]) -> bool:
        """Pure and abi3 wheels serve more Pythons than the one that built them."""
        wheels = self.wheels.values()
        names = {wheel.name for wheel in wheels}
        whole = len(installed_by(python, wheels)) == len(names)
        return bool(names) and whole and self.paths >= {*paths}


@dataclass(frozen=True)
class BackendBuilder:
    project: Project
    run: Run
    name: str
    versions: RunVersions
    epoch: int  # The commit's time.
    clone: Callable[[Path], Path]
    parts: PartStore | None = None

    @property
    def version(self) -> str:
        return self.versions.release

    @property
    def settings(self) -> BackendSettings:
        return self.project.settings.backends[self.name]

    def build(self) -> Backend:
        settings, root, cache = self.settings, self.project.root, self.project.cache
        backend = with_engine_plugins(unbuilt_backend(self.name, settings), self.run)
        if settings.hooks:
            hooks = root / settings.hooks
            backend = with_hooks(backend, self.run, hooks, root, settings.hook_files)
        origins = with_latest_pinned(settings.origins)
        pythons, places = pythons_of(settings), Places.of(origins, root)
        with cache.scratch() as scratch:
            built = BuiltWheels()
            if settings.builds:
                self._gather(built, scratch / "parts")
                self.build_missing(built, pythons, settings.paths, places, scratch)
            own, given = list(built.wheels.values()), given_wheels(ready_made(root, settings))
            self._check_complete(built, given, pythons)
            locks = self._locks([*own, *given], pythons, places)
            wheels = [*self._stamped(own, given, locks, scratch / "stamped"), *given]
            audit_only = self.project.settings.gate.audit_only
            taken = self.run.take_wheels(
                self.name, wheels, pythons, audit_only, given if own else ()
            )
            sdists = self.sdists(taken)
            files = self._files(built, {file.filename for file in (*taken, *sdists)})
        installed = [wheel.name for wheel in installed_by(pythons[0], wheels)]
        required = [canonicalize_name(Requirement(line).name) for line in settings.requires]
        watched = [pin.name for pin in locks[0].pins if pin.name in required]
        return backend.with_(
            origins=origins,
            wheels=taken,
            sdists=sdists,
            files=files,
            locks=locks,
            own=tuple(installed if settings.build else watched),
            ready_made=bool(given) and not own,
        )

    def build_missing(
        self,
        built: BuiltWheels,
        pythons: Sequence[Python],
        paths: Sequence[str],
        places: Places,
        scratch: Path,
    ) -> None:
        """Builds for each Python that is on this host, and that `built` does not serve yet."""
        for python in pythons:
            if not python.runs or built.serves(python, paths):
                continue
            build = self._new_build(python.name, python, places, scratch)
            for path in build.run(paths):
                built.wheels.setdefault(path.name, self._checked(path))
            built.paths.update(paths)
            built.folders += [build.source, build.wheelhouse]
            if python.platform and not built.serves(python, paths):
                raise FailedError(_wrong_tags(built, python))

    def sdists(self, wheels: Sequence[Wheel]) -> tuple[IndexFile, ...]:
        """Each must have the version of its wheels, as it cannot be stamped."""
        if not self.settings.sdist:
            return ()
        python = next((p for p in pythons_of(self.settings) if p.runs), None) or find_python()
        places = Places.of(with_latest_pinned(self.settings.origins), self.project.root)
        with self.project.cache.scratch() as scratch:
            build = self._new_build("sdist", python, places, scratch)
            sdists = [read_sdist(path) for path in build.sdists(self.settings.paths)]
            versions = {wheel.name: Version(wheel.version).public for wheel in wheels}
            for sdist in sdists:
                if sdist.version.public != versions.get(sdist.name):
                    raise InputError(
                        f"the build made {sdist.path.name}, and no wheel has that name and "
                        "version. An sdist cannot be stamped: name the file that holds the "
                        "version in [version] write, or turn `sdist` off."
                    )
            return self.run.take_sdists(self.name, sdists)

    def _new_build(self, name: str, python: Python, places: Places, scratch: Path) -> Build:
        """In a new clone, so that nothing of one build can leak into the next."""
        source = self.clone(scratch / name / "source")
        writer = VersionWriter(source, self.settings, self.project.settings.version, self.versions)
        writer.write()
        variables = {
            **writer.variables(),
            "SOURCE_DATE_EPOCH": str(self.epoch),
            "SHIPTANK_BACKEND": self.name,
        }
        log = self.run.folder / "logs" / f"build-{self.name}-{name}.log"
        by_path = writer.variables_by_path()
        return Build(self.settings, python, places, source, scratch / name, variables, log, by_path)

    def _gather(self, built: BuiltWheels, scratch: Path) -> None:
        if self.parts is None:
            return
        commit = self.project.repository.head()
        gathered = self.parts.gather(self.version, commit, self.name, scratch)
        built.wheels.update({path.name: self._checked(path) for path in gathered.wheels})
        built.paths.update(gathered.paths)
        built.parts += gathered.folders

    def _check_complete(
        self, built: BuiltWheels, given: Sequence[WheelInfo], pythons: Sequence[Python]
    ) -> None:
        """Where platforms are named, every Python on each must get every distribution."""
        if both := {w.name for w in given} & {w.name for w in built.wheels.values()}:
            raise InputError(
                f"{some(sorted(both))} is both built and in `wheels`. "
                "Take it out of `paths` or `wheels`."
            )
        if not self.settings.platforms:
            return
        ready = BuiltWheels({wheel.path.name: wheel for wheel in given})
        lacking = [python.name for python in pythons if not ready.serves(python, ())]
        if given and lacking:
            raise InputError(
                f"`wheels` lacks a wheel for Python {some(lacking)}. "
                "Add it, or correct `pythons` and `platforms`."
            )
        missing = [python for python in pythons if not built.serves(python, self.settings.paths)]
        if self.settings.builds and missing:
            raise UnavailableError(self._missing_part(missing))

    def _locks(
        self, wheels: Sequence[WheelInfo], pythons: Sequence[Python], places: Places
    ) -> tuple[Lock, ...]:
        requires: Sequence[str] = self.settings.requires
        test_requires = self.settings.test_requires
        if isinstance(self.settings.pin, tuple) and self.settings.builds:
            # What the list leaves out is in no wheel's metadata, so users will not have it.
            requires, unpinned = dependencies.split_by_pin(requires, self.settings.pin)
            test_requires += tuple(unpinned)
        return lock_all(wheels, requires, pythons, places, self.project.cache, test_requires)

    def _pins(self, locks: Sequence[Lock]) -> list[str]:
        requires, pin = self.settings.requires, self.settings.pin
        if not isinstance(pin, tuple):
            return dependencies.pinned(requires if pin else (), locks)
        lines, _ = dependencies.split_by_pin(requires, pin)
        required = set(map(dependencies.name_in, lines))
        locked = {each.name for lock in locks for each in lock.pins}
        for name in map(canonicalize_name, pin):
            if name not in required | locked:
                raise InputError(
                    f'`pin` names "{name}", which neither `requires` nor the wheels need. '
                    + did_you_mean(name, locked)
                )
            if name not in required:
                lines.append(name)
        return dependencies.pinned(lines, locks)

    def _missing_part(self, missing: Sequence[Python]) -> str:
        store = self.parts.store.address if self.parts else "STORE"
        command = f"shiptank build --part {store} --run {self.version}"
        message = (
            f"the part for Python {some([python.name for python in missing])} is missing, and "
            f"this host cannot build it. Run `{command}` on a host of {missing[0].platform}, "
            f"then build here with --gather {store}."
        )
        if self.parts and (others := self.parts.other_versions(self.version)):
            message += f" That store has parts of another version: {some(others)}."
        return message

    def _checked(self, path: Path) -> WheelInfo:
        """Before stamping, which would give a damaged wheel a sound RECORD."""
        try:
            wheel = read_valid_wheel(path)
        except BadWheelError as error:
            raise FailedError(f"{path.name} {error}. Correct the build.") from error
        wanted = self.versions.of_name(wheel.name)
        reached = Version(wheel.version.public) == Version(Version(wanted).public)
        if not (reached or self.project.settings.version.stamp):
            raise InputError(
                f"the build made {path.name}, so the version {wanted} did not reach it. "
                f"In [version], {self._way_to_reach(wheel)}. Or set `stamp = true`, which "
                "changes the wheel's version and not its code's."
            )
        return wheel

    def _way_to_reach(self, wheel: WheelInfo) -> str:
        root, old = self.project.root, wheel.version.public
        found = [place for path in self.settings.paths for place in likely_places(root / path, old)]
        if names := [f'"{place.spelled(root)}"' for place in found]:
            return f"add {' and '.join(names)} to `write`"
        return "name the file that holds it (`write`), or the variable that the build reads (`env`)"

    def _stamped(
        self,
        wheels: Sequence[WheelInfo],
        given: Sequence[WheelInfo],
        locks: Sequence[Lock],
        folder: Path,
    ) -> list[WheelInfo]:
        if not wheels:
            return []
        self.versions.check_names(self.settings.paths, {wheel.name for wheel in wheels})
        label = self.settings.local_version(self.name)
        siblings = {wheel.name: str(wheel.version) for wheel in given}
        siblings |= {w.name: labelled(self.versions.of_name(w.name), label) for w in wheels}
        pins = self._pins(locks)
        return [read_wheel(stamp(w, folder, siblings[w.name], siblings, pins)) for w in wheels]

    def _files(self, built: BuiltWheels, reserved: set[str]) -> tuple[File, ...]:
        found: dict[str, Path] = {}
        for pattern in self.settings.files:
            pattern = pattern.replace("{version}", self.version)
            paths = list(first_matches(pattern, [*built.folders, self.project.root]).values())
            for part in built.parts:
                names = {path.name for path in paths}
                paths += [p for p in first_matches(pattern, [part]).values() if p.name not in names]
            if not paths:
                raise _no_match(pattern, "files")
            for path in paths:
                if path.suffix == ".whl":
                    raise InputError(f"`files` matches {path.name}. A wheel must be validated.")
                taken = path.name in (*reserved, "constraints.txt")
                if taken or found.setdefault(path.name, path) != path or not path.is_file():
                    raise InputError(
                        f"`files` matches {path.name}, a folder or a taken name. Narrow it."
                    )
        return tuple(self.run.take(path, f"wheels/{self.name}/{n}") for n, path in found.items())


def first_matches(pattern: str, folders: Sequence[Path]) -> dict[str, Path]:
    """What it matches in the first folder where it matches anything, by the path within it."""
    for folder in folders:
        if found := sorted(glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
            return {name: folder / name for name in found}
    return {}


def _no_match(pattern: str, setting: str) -> InputError:
    return InputError(f'"{pattern}" in `{setting}` matches no file. Correct the pattern.')


def _wrong_tags(built: BuiltWheels, python: Python) -> str:
    served = {wheel.name for wheel in installed_by(python, built.wheels.values())}
    others = [name for name, wheel in built.wheels.items() if wheel.name not in served]
    return (
        f"the build for Python {python.name} made no wheel that installs there, only "
        f"{some(others)}. Set `vendor-libraries = true`, which gives a wheel its manylinux tag; "
        "build on an older system; or correct `platforms`."
    )
