"""Finds, before the long build, what would make a nightly fail."""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

from release.checkout import ci
from release.destinations import DESTINATIONS
from release.destinations.base import Destination
from release.project.project import Project
from release.project.release_log import ReleaseLog
from release.project.safeguards import damaged_files, refuse_empty_folder
from release.project.signing_key import signing_key
from release.steps.build.file_patterns import ready_made
from release.steps.build.planning import expectations, unknown_cases
from release.steps.build.wheel_builder import pythons_of
from release.steps.build.worker_code import find_hook_files
from tank.engines import ENGINES, check_servable, installed_engine
from tank.environments.origins import Places
from tank.model.plan import Channel
from tank.runner.cluster.connection import probe_workers
from tank.runner.device_probe import probe_device
from tank.sources import SOURCES
from tank.system.addresses import is_url
from tank.system.disks import unavailable
from tank.system.errors import InputError, ShiptankError, UnavailableError
from tank.system.plugins import Plugin, Registry
from tank.system.progress import Progress
from tank.system.stores import STORES
from tank.system.text import count, some
from tank.system.text_files import read_text
from tank.worker.hooks import encoding_fault

_LEAST_DISK = 2**30
_ENOUGH_DISK = 5 * 2**30

Probe = tuple[str, Callable[[], str]]


class CautionError(Exception):
    """Worth knowing, and no reason to stop."""


@dataclass(frozen=True)
class DoctorFinding:
    topic: str
    status: str  # "ok", "warning" or "error".
    message: str
    error: ShiptankError | None = None


def examine(
    project: Project,
    *,
    validating: bool = True,
    channels: Collection[Channel] = get_args(Channel),
    scheduler: str | None = None,
) -> list[DoctorFinding]:
    return [_diagnose(*probe) for probe in _probes(project, validating, channels, scheduler)]


def examine_plugins() -> list[DoctorFinding]:
    """Lists the plug-ins. One that does not load is a warning, as this project does not use it."""
    found = []
    for registry in (SOURCES, ENGINES, DESTINATIONS, STORES):
        usable, warnings = [], []
        for plugin in registry.plugins:
            try:
                usable.append(_loaded(registry, plugin))
            except InputError as error:
                warnings.append(DoctorFinding(f"plug-in {plugin.name}", "warning", str(error)))
        found += [DoctorFinding(f"{registry.what}s", "ok", ", ".join(usable)), *warnings]
    return found


def _loaded(registry: Registry[Any], plugin: Plugin) -> str:
    if plugin.built_in and plugin.distribution:
        return plugin.name
    if registry.find(plugin.name) != plugin:
        raise InputError(
            f'the {registry.what} "{plugin.name}" of {plugin.package} is ignored, '
            "because a built-in one has that name. Rename or uninstall it."
        )
    registry.load(plugin.name)
    return f"{plugin.name} ({plugin.package})"


def preflight(
    project: Project,
    progress: Progress,
    *,
    validating: bool,
    channels: Collection[Channel],
    scheduler: str | None = None,
) -> None:
    """Raises with every error that it finds, so that all can be fixed at once."""
    with progress.step("doctor"):
        found = examine(project, validating=validating, channels=channels, scheduler=scheduler)
    for diagnosis in found:
        if diagnosis.status == "warning":
            progress.warn(diagnosis.message)
    if error := worst(found):
        raise error


def worst(found: list[DoctorFinding]) -> ShiptankError | None:
    errors = [diagnosis.error for diagnosis in found if diagnosis.error]
    kind = InputError if any(isinstance(e, InputError) for e in errors) else UnavailableError
    return kind("\n".join(dict.fromkeys(map(str, errors)))) if errors else None


def stores_in_checkout(project: Project) -> list[str]:
    stores = [("[history]", project.settings.history.store)]
    stores += [("[[publish]]", t["store"]) for t in project.settings.publish if "store" in t]
    return [
        f'{table} store = "{address}"'
        for table, address in stores
        if not is_url(address) and not address.startswith(("/", "~", "${"))
    ]


def _diagnose(topic: str, probe: Callable[[], str]) -> DoctorFinding:
    try:
        return DoctorFinding(topic, "ok", probe())
    except CautionError as caution:
        return DoctorFinding(topic, "warning", str(caution))
    except ShiptankError as error:
        return DoctorFinding(topic, "error", str(error), error)
    except OSError as cause:
        fault = unavailable(cause)
        return DoctorFinding(topic, "error", str(fault), fault)


def _probes(
    project: Project, validating: bool, channels: Collection[Channel], scheduler: str | None
) -> Iterator[Probe]:
    settings = project.settings
    yield "settings", lambda: str(project.settings_file)
    yield "git", partial(_git, project, bool(channels))
    for name, backend in settings.backends.items():
        probe = partial(_backend, project, name)
        can_block = not backend.advisory and name not in settings.track_only()
        yield f"backend {name}", probe if can_block else partial(_only_warning, probe)
    yield "tank", partial(_tank, project)
    if validating:
        yield from _target_probes(project, scheduler)
    yield "disk", partial(_disk, project)
    if ci.checkout_is_disposable():
        yield "checkout", partial(_lasting, project)
    yield "history", partial(_history, project)
    if channels:
        yield "releases", partial(_releases, project)
    if channels and not settings.publish:
        yield "publish", _nowhere
    if channels and settings.publish and settings.gate.tracks:
        yield "tracks", partial(_tracks, project)
    if channels and settings.publish and settings.signing:
        yield "signing", partial(_signing, project)
    for destination in (d for d in project.destinations if any(map(d.takes, channels))):
        yield f"publish {destination.name}", partial(_destination, project, destination)


def _target_probes(project: Project, scheduler: str | None) -> Iterator[Probe]:
    settings = project.settings
    lanes = settings.lanes()
    required = {lane.target for lane in lanes if not settings.backends[lane.backend].advisory}
    required -= {*settings.gate.tracks}
    for name in dict.fromkeys(lane.target for lane in lanes):
        probe = partial(probe_device, settings.all_targets()[name])
        if scheduler:
            probe = partial(probe_workers, scheduler, name)
        yield f"target {name}", probe if name in required else partial(_only_warning, probe)


def _only_warning(probe: Callable[[], str]) -> str:
    """For what only an advisory backend or a track needs."""
    try:
        return probe()
    except ShiptankError as error:
        raise CautionError(str(error)) from error


def _tracks(project: Project) -> str:
    if not any(place.keeps_tracks for place in project.destinations):
        raise CautionError(
            "no destination keeps tracks, so their passes reach nobody. Add a [[publish]] store."
        )
    return ", ".join(project.settings.gate.tracks)


def _signing(project: Project) -> str:
    key = signing_key(project)
    assert key is not None
    return key.fingerprint


def _git(project: Project, publishing: bool) -> str:
    commit, changes = project.repository.head(), project.uncommitted()
    if changes and publishing:
        raise InputError(
            f"the tree is dirty: {project.repository.top} has uncommitted changes "
            f"({some(changes)}), and a release is made from a commit. Commit or ignore them, "
            "or try them out with `nightly --no-publish`."
        )
    if changes:
        raise CautionError(f"uncommitted changes ({some(changes)}): this run is not releasable")
    return f"clean, at {commit[:10]}"


def _backend(project: Project, name: str) -> str:
    settings, targets = project.settings.backends[name], project.settings.all_targets()
    try:
        engines = {engine: installed_engine(engine) for engine in settings.engine.values()}
        for lane in (lane for lane in project.settings.lanes() if lane.backend == name):
            engine = settings.engine.get(lane.target) or settings.engine["default"]
            check_servable(name, engines[engine], targets[lane.target])
            project.settings.gate.limits.check_engine(name, engines[engine])
        if settings.hooks:
            _check_hooks(project.root / settings.hooks, project.root, settings.hook_files)
        elif "hooks" in engines and project.settings.suites:
            raise InputError('engine = "hooks" needs a `hooks` file that defines `invoke`. Add it.')
        for path in settings.paths if settings.builds else ():
            if not (project.root / path).is_dir():
                raise InputError(f'there is no folder "{path}". Correct `paths`.')
        ready_made(project.root, settings)
        Places.of(settings.origins, project.root)
        pythons = pythons_of(settings)
        said = f"Python {', '.join(python.name for python in pythons if python.runs) or 'none'}"
        if elsewhere := [python.name for python in pythons if not python.runs]:
            said += f"; on other hosts, {', '.join(elsewhere)}"
        return said
    except InputError as error:
        raise InputError(f"{project.settings_file.name}: [backends.{name}]: {error}") from error


def _check_hooks(hooks: Path, root: Path, patterns: Sequence[str]) -> None:
    if not hooks.is_file():
        raise InputError(f"the hooks file {hooks} does not exist. Correct `hooks`.")
    _compiles(hooks)
    for file in find_hook_files(hooks, root, patterns).values():
        if file.suffix == ".py":
            _compiles(file)


def _compiles(file: Path) -> None:
    source = read_text(file)
    if fault := encoding_fault(file.read_bytes()):
        raise InputError(f"{file} {fault}")
    try:
        compile(source, str(file), "exec")
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}. Correct it.") from error
    except (RecursionError, MemoryError) as error:  # The second is how its parser says so.
        raise InputError(f"{file} is nested too deeply for Python. Flatten it.") from error


def _tank(project: Project) -> str:
    settings, cases = project.settings, project.cases
    absent = unknown_cases(expectations(project).values(), cases)
    if unknown := [case for case in absent if not _is_turned_off(project, case)]:
        raise CautionError(
            f"{settings.gate.known_failures} names cases that are not in the tank: {some(unknown)}"
        )
    if not settings.suites and all(c.when != "installed" or c.advisory for c in settings.checks):
        raise CautionError("with no suite and no blocking `installed` check, the gate will block")
    return f"{count(len(cases), 'case')} in {count(len(settings.suites), 'suite')}"


def _is_turned_off(project: Project, case: str) -> bool:
    suite, _, name = case.partition("/")
    return suite in project.settings.suites and project.settings.suites[suite].turns_off(name)


def _disk(project: Project) -> str:
    project.cache.root.mkdir(parents=True, exist_ok=True)
    free, folder = min((shutil.disk_usage(f).free, f) for f in (project.root, project.cache.root))
    said = f"{free / 2**30:.1f} GiB free for {folder}"
    if free < _LEAST_DISK:
        raise UnavailableError(f"only {said}. Free some, or set SHIPTANK_CACHE_DIR elsewhere.")
    if free < _ENOUGH_DISK:
        raise CautionError(f"only {said}")
    return said


def _lasting(project: Project) -> str:
    if lost := stores_in_checkout(project):
        raise InputError(
            f"{project.settings_file.name}: {' and '.join(lost)} would be lost with this job's "
            "checkout. Name a gs://, az:// or s3:// store, or a folder that every job's host "
            "mounts."
        )
    return "every store outlives it"


def _history(project: Project) -> str:
    project.history.store.check_permissions()
    return project.history.store.address


def _nowhere() -> str:
    raise CautionError("the settings have no [[publish]], so nothing will be published")


def _releases(project: Project) -> str:
    """Only warns: a night goes on past each of these."""
    try:
        damaged, unfinished = damaged_files(project), ReleaseLog(project).unfinished()
    except (ShiptankError, OSError) as error:
        raise CautionError(f"could not read them: {error}") from error
    if damaged:
        raise CautionError(f"damaged: {some(damaged)}. Run `shiptank repair --yes`.")
    if unfinished:
        names = some([life.version for life in unfinished])
        raise CautionError(f"unfinished: {names}. `shiptank status` says what to do.")
    return "their records, pointers and indexes can be read"


def _destination(project: Project, destination: Destination[Any]) -> str:
    destination.preflight()
    refuse_empty_folder(project, destination)
    return "ready"
