"""Gets one backend's wheels into the run, with their dependencies locked."""

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from release.checkout.settings import BackendSettings
from release.checkout.version_places import likely_places
from release.checkout.versions import labelled
from release.project.project import Project
from release.project.run import Run
from release.steps.build.worker_code import with_engine_plugins, with_hooks
from release.wheels import dependencies
from release.wheels.audit import read_valid_wheel
from release.wheels.build import Build, version_variables, write_version
from release.wheels.contents import BadWheelError, WheelInfo, installed_by, read_wheel
from release.wheels.intake import given_wheels, lock_all, wheel_files
from release.wheels.stamp import stamp
from tank.environments.origins import Places, with_latest_pinned
from tank.environments.pythons import Python, find_python
from tank.model.lock import Lock
from tank.model.plan import Backend, File
from tank.system.errors import FailedError, InputError


def unbuilt_backend(name: str, settings: BackendSettings) -> Backend:
    """The backend as its settings alone describe it."""
    return Backend(
        name=name,
        engines=settings.engine,
        targets=settings.targets,
        origins=settings.origins,
        publish=settings.publish,
    )


def pythons_of(settings: BackendSettings) -> list[Python]:
    found = [find_python(request) for request in settings.pythons] or [find_python()]
    return list({python.version: python for python in found}.values())


def ready_made(root: Path, settings: BackendSettings) -> list[Path]:
    wheels = []
    for pattern in settings.wheels:
        wheels += wheel_files(_matches(pattern, [root], "wheels"))
    return list(dict.fromkeys(wheels))


@dataclass(frozen=True)
class BackendBuilder:
    project: Project
    run: Run
    name: str
    version: str
    epoch: int  # The commit's time.
    clone: Callable[[Path], Path]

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
            if settings.builds:
                wheels, homes = self._built(pythons, places, scratch)
            else:
                wheels, homes = given_wheels(ready_made(root, settings)), []
            locks = lock_all(wheels, settings.requires, pythons, places, cache)
            if settings.builds:
                wheels = self._stamped(wheels, locks, scratch / "stamped")
            audit_only = self.project.settings.gate.audit_only
            taken = self.run.take_wheels(self.name, wheels, pythons, audit_only)
            files = self._files([*homes, root], {wheel.filename for wheel in taken})
        installed = [wheel.name for wheel in installed_by(pythons[0], wheels)]
        required = [canonicalize_name(Requirement(line).name) for line in settings.requires]
        watched = [pin.name for pin in locks[0].pins if pin.name in required]
        return backend.with_(
            origins=origins,
            wheels=taken,
            files=files,
            locks=locks,
            own=tuple(installed if settings.build else watched),
            ready_made=bool(settings.wheels),
        )

    def _built(
        self, pythons: Sequence[Python], places: Places, scratch: Path
    ) -> tuple[list[WheelInfo], list[Path]]:
        """The wheels, and the folders in which the builds may have left other files."""
        how, paths = self.project.settings.version, self.settings.paths
        variables = {
            **version_variables(how, self.version),
            "SOURCE_DATE_EPOCH": str(self.epoch),
            "SHIPTANK_BACKEND": self.name,
        }
        wheels: dict[str, WheelInfo] = {}
        homes: list[Path] = []
        for python in pythons:
            built = list(wheels.values())
            if built and len(installed_by(python, built)) == len({wheel.name for wheel in built}):
                continue  # Pure and abi3 wheels serve this Python too.
            # A new clone each time, so that nothing of one build can leak into the next.
            folder = scratch / python.version
            source = self.clone(folder / "source")
            write_version(source, paths, how, self.version)
            log = self.run.folder / "logs" / f"build-{self.name}-{python.version}.log"
            build = Build(self.settings, python, places, source, folder, variables, log)
            for path in build.run(paths):
                wheels.setdefault(path.name, self._checked(path))
            homes += [source, build.wheelhouse]
        return list(wheels.values()), homes

    def _checked(self, path: Path) -> WheelInfo:
        """Before stamping, which would give a damaged wheel a sound RECORD."""
        try:
            wheel = read_valid_wheel(path)
        except BadWheelError as error:
            raise FailedError(f"{path.name} {error}. Correct the build.") from error
        reached = Version(wheel.version.public) == Version(self.version)
        if not (reached or self.project.settings.version.stamp):
            raise InputError(
                f"the build made {path.name}, so the version {self.version} did not reach it. "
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
        self, wheels: Sequence[WheelInfo], locks: Sequence[Lock], folder: Path
    ) -> list[WheelInfo]:
        version = labelled(self.version, self.settings.local_version(self.name))
        siblings = {wheel.name: version for wheel in wheels}
        pins = dependencies.pinned(self.settings.requires, locks) if self.settings.pin else []
        return [read_wheel(stamp(wheel, folder, version, siblings, pins)) for wheel in wheels]

    def _files(self, homes: Sequence[Path], reserved: set[str]) -> tuple[File, ...]:
        found: dict[str, Path] = {}
        for pattern in self.settings.files:
            for path in _matches(pattern.replace("{version}", self.version), homes, "files"):
                if path.suffix == ".whl":
                    raise InputError(f"`files` matches {path.name}. A wheel must be validated.")
                taken = path.name in (*reserved, "constraints.txt")
                if taken or found.setdefault(path.name, path) != path or not path.is_file():
                    raise InputError(
                        f"`files` matches {path.name}, a folder or a taken name. Narrow it."
                    )
        return tuple(self.run.take(path, f"wheels/{self.name}/{n}") for n, path in found.items())


def _matches(pattern: str, homes: Sequence[Path], setting: str) -> list[Path]:
    for home in homes:
        if found := sorted(glob.glob(pattern, root_dir=home, recursive=True)):  # noqa: PTH207
            return [home / name for name in found]
    raise InputError(f'"{pattern}" in `{setting}` matches no file. Correct the pattern.')
