"""Plans a run for wheels that the user brings. Such a run is never releasable."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from release.checkout.settings import BackendSettings
from release.project.known_failures import to_excuse
from release.project.project import Project
from release.project.run import Run
from release.steps.build.matrix import project_checks
from release.steps.build.worker_code import with_engine_plugins, with_hooks
from release.steps.checks.checker import wheel_checks
from release.wheels.contents import WheelInfo, installed_by
from release.wheels.intake import given_wheels, lock_all, wheel_files
from tank.engines import installed_engine
from tank.environments.origins import Places, with_latest_pinned
from tank.environments.pythons import find_python
from tank.formats.known_failures import read_expectations
from tank.formats.shark_listing import with_xfail
from tank.model.plan import Backend, Check, Plan
from tank.model.result import Lane
from tank.model.target import PRESETS, target_name
from tank.settings import SuiteSettings
from tank.sources import list_cases
from tank.system.cache import Cache
from tank.system.errors import InputError, did_you_mean
from tank.system.files import remove

_KEPT_RUNS = 10
# A module loads only in a runtime of about its compiler's version.
_IN_STEP = ("iree-base-compiler", "iree-base-runtime", "shortfin")
_LAST_SHORTFIN = "==3.9.0"


@dataclass(frozen=True)
class LocalRequest:
    wheels: Sequence[Path]
    backend: str | None = None
    engine: str | None = None
    hooks: Path | None = None
    more: Sequence[str] = ()
    python: str | None = None
    targets: Sequence[str] = ()


def plan_local_run(request: LocalRequest, project: Project | None) -> Run:
    """With --engine, or outside a project, the wheels stand alone and get the built-in suite."""
    project = None if request.engine and not request.backend else project
    if request.backend and project is None:
        raise InputError("--backend names a backend of a project, and here is none. Use --engine.")
    if not (wheels := given_wheels(wheel_files(request.wheels))):
        raise InputError(f"{request.wheels[0]} holds no wheel. Name the wheels, or their folder.")
    cache = project.cache if project else Cache.default()
    run = new_local_run((project.make_state() if project else cache.root) / "local")
    backend = _backend(request, project, wheels, run, cache)
    quick = {"quick": SuiteSettings.model_validate({"kind": "quick"})}
    suites = project.settings.suites if project and project.settings.suites else quick
    planned = project.settings.all_targets() if project else PRESETS
    # The wheels decide the Python and the platform here.
    targets = {name: target.with_(platform="", pythons=()) for name, target in planned.items()}
    names = [target_name(name, targets) for name in request.targets or ["cpu"]]
    if checks := _in_place_of_a_tank(project, backend):
        suites, names = {}, []
    lanes = [Lane(backend=backend.name, target=name) for name in names]
    files = {str(lane): project.known_failures_file(lane) for lane in lanes} if project else {}
    cases = tuple(list_cases(suites, project.root if project else Path.cwd(), cache))
    written = {
        lane: with_xfail(read_expectations(file), cases, targets[lane.partition("/")[2]])
        for lane, file in files.items()
    }
    imports = project.settings.backends[backend.name].imports if project else None
    Plan(
        version=str(wheels[0].version),
        created=datetime.now(UTC),
        commit=project.repository.head() if project and checks else None,
        unreleasable="its wheels were given by hand",
        backends={backend.name: backend},
        targets=targets,
        lanes=tuple(lanes),
        suites=tuple(suites),
        cases=cases,
        expectations=to_excuse(project, written, "nightly") if project else {},
        checks=(*wheel_checks(backend, run, imports), *checks),
    ).write(run.plan_file)
    return run


def _in_place_of_a_tank(project: Project | None, backend: Backend) -> list[Check]:
    """A project with no models is judged as its nights are."""
    if project is None or project.settings.suites or backend.hooks:
        return []
    checks = project_checks(project.settings, backend.with_(locks=()))
    return checks if any(not check.advisory for check in checks) else []


def _backend(
    request: LocalRequest, project: Project | None, wheels: list[WheelInfo], run: Run, cache: Cache
) -> Backend:
    root = project.root if project else Path.cwd()
    more = BackendSettings.parse({"requires": [*request.more]}, "--with").requires
    name, settings = (
        _from_project(request, project, wheels) if project else _alone(request.engine, more, wheels)
    )
    python = find_python(request.python or next(iter(settings.pythons), None))
    chosen = {wheel.path for wheel in installed_by(python, wheels)}
    if strays := [wheel.path.name for wheel in wheels if wheel.path not in chosen]:
        raise InputError(
            f"Python {python.version} on this host would not install {', '.join(strays)}. "
            "Leave it out, or choose another with --python."
        )
    hooks = request.hooks or (root / settings.hooks if settings.hooks else None)
    if hooks and not hooks.is_file():
        raise InputError(f"the hooks file {hooks} does not exist. Check the path.")
    # The wheel's own pins are what is under test, so they outrank the settings' of today.
    pins = [str(wanted) for wheel in wheels for wanted in wheel.requirements if _is_pin(wanted)]
    decided = _names([*more, *pins])
    requires = [line for line in settings.requires if not _names([line]) & decided]
    origins = with_latest_pinned(settings.origins)
    places = Places.of(origins, root)
    backend = Backend(
        name=name,
        engines=BackendSettings.parse(
            {"engine": request.engine or settings.engine}, "--engine"
        ).engine,
        wheels=run.take_wheels(name, wheels, [python]),
        locks=lock_all(wheels, [*requires, *more], [python], places, cache),
        origins=origins,
        own=tuple(wheel.name for wheel in wheels),
    )
    if hooks:
        backend = with_hooks(backend, run, hooks, root, settings.hook_files)
    return with_engine_plugins(backend, run)


def _from_project(
    request: LocalRequest, project: Project, wheels: Sequence[WheelInfo]
) -> tuple[str, BackendSettings]:
    backends = project.settings.backends
    labels = {wheel.version.local or "" for wheel in wheels}
    by_label = [name for name, backend in backends.items() if backend.local_version(name) in labels]
    names = [request.backend] if request.backend else by_label or list(backends)
    if len(names) > 1:
        raise InputError(f"say which backend the wheels are, with --backend {' or '.join(names)}.")
    if names[0] not in backends:
        raise InputError(f'there is no backend "{names[0]}". {did_you_mean(names[0], backends)}')
    return names[0], backends[names[0]]


def _alone(
    engine: str | None, more: Sequence[str], wheels: Sequence[WheelInfo]
) -> tuple[str, BackendSettings]:
    """A backend that requires whatever the engine needs and nothing else brings."""
    asked = [*map(Requirement, more), *(r for w in wheels for r in w.requirements if not r.marker)]
    named = {*(canonicalize_name(r.name) for r in asked), *(wheel.name for wheel in wheels)}
    engine = engine or ("shortfin" if "shortfin" in named else "iree")
    settings = BackendSettings.parse({"engine": engine}, "--engine")
    versions = [
        *(f"=={wheel.version.base_version}" for wheel in wheels if wheel.name in _IN_STEP),
        *(str(r.specifier) for r in asked if canonicalize_name(r.name) in _IN_STEP and _is_pin(r)),
        _LAST_SHORTFIN if engine == "shortfin" else "",
    ]
    absent = [name for name in installed_engine(engine).packages if name not in named]
    requires = tuple(name + versions[0] if name in _IN_STEP else name for name in absent)
    return engine, settings.model_copy(update={"requires": requires})


def _names(lines: Sequence[str]) -> set[str]:
    return {canonicalize_name(Requirement(line).name) for line in lines}


def _is_pin(requirement: Requirement) -> bool:
    return not requirement.marker and any(c.operator == "==" for c in requirement.specifier)


def new_local_run(folder: Path) -> Run:
    for old in sorted(folder.glob("*"))[:-_KEPT_RUNS]:
        remove(old)
    return Run(folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
