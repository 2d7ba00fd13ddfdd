"""shiptank.toml, or [tool.shiptank] in pyproject.toml."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from release.checkout.limit_settings import LimitSettings
from tank.model.audit import FindingKind
from tank.model.lock import Origins
from tank.model.plan import lanes_of_tracks
from tank.model.result import Lane
from tank.model.target import PRESETS, Target, target_name
from tank.settings import (
    Address,
    BenchmarkSettings,
    CacheSettings,
    CommandLine,
    Name,
    PathText,
    PlatformTag,
    PythonVersions,
    Retries,
    Seconds,
    Several,
    SuiteSettings,
    Table,
    TargetSettings,
    valid_requirement,
)
from tank.sources import SOURCES
from tank.system.errors import did_you_mean

REQUIREMENTS_FILE = re.compile(r"(?:-r\s*|--requirement[\s=]+)(?P<file>\S.*)")


def _requirement(line: str) -> str:
    return line if REQUIREMENTS_FILE.fullmatch(line) else valid_requirement(line)


def _engines(value: Any) -> Any:
    """Names are checked at the build, since a host that only validates needs no plug-in."""
    engines = {"default": value} if isinstance(value, str) else value
    return {"default": "iree", **engines} if isinstance(engines, dict) else engines


def _suite(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kind = str(value.get("kind", ""))
    if kind not in SOURCES:
        wrong = f'has the unknown kind "{kind}".' if kind else 'needs the setting "kind".'
        said = f"{wrong} {did_you_mean(kind, SOURCES.names())}"
        raise PydanticCustomError("table", "{said}", {"said": said})
    return SOURCES.load(kind).settings.model_validate(value)


def _tag(pattern: str) -> str:
    if pattern.count("{version}") != 1:
        raise ValueError('must hold {version} once, as in "v{version}"')
    return pattern


def _relative(path: str) -> str:
    if path.startswith(("/", "~")):
        raise ValueError(f'has "{path}", and builds run in a clone. Write it relative to this file')
    return path


def _excuses(excuses: dict[str, str]) -> dict[str, str]:
    kinds = get_args(FindingKind)
    for name, reason in excuses.items():
        kind, _, subject = name.partition(":")
        if kind not in kinds or not subject:
            raise ValueError(
                f'has "{name}", which is not a finding\'s name such as "library:libfoo.so.1". '
                f"It starts with one of: {', '.join(kinds)}"
            )
        if not reason.strip():
            raise ValueError(f'gives no reason for "{name}". Write one for the release notes')
    return excuses


def _format(number: int) -> int:
    if number != 1:
        raise ValueError(f"is {number}, and this shiptank reads format 1. Upgrade shiptank")
    return number


Folder = Annotated[PathText, AfterValidator(_relative)]
Requirements = Several[Annotated[Address, AfterValidator(_requirement)]]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class VersionSettings(Table):
    scheme: Literal["date", "dev", "rc"] = Field("date", description="How nightlies are numbered.")
    env: Several[Variable] = Field((), description="More variables that get the version.")
    base: PathText | None = Field(
        None, description="`file` or `file:key` with the project's version."
    )
    write: Several[PathText] = Field((), description="Files that get the version, as `file[:key]`.")
    tag: Annotated[str, AfterValidator(_tag)] = Field("v{version}", description="The git tag.")
    stamp: bool = Field(False, description="Give our version to a wheel built with another.")
    lockstep: bool = Field(
        False, description="Give every distribution the release's version, whatever it declares."
    )

    def tag_for(self, version: str) -> str:
        return self.tag.replace("{version}", version)

    def version_in(self, tag: str) -> str | None:
        before, _, after = self.tag.partition("{version}")
        fits = tag.startswith(before) and tag.endswith(after)
        return tag.removeprefix(before).removesuffix(after) if fits else None


class BackendSettings(Table):
    engine: Annotated[dict[str, str], BeforeValidator(_engines)] = Field(
        {"default": "iree"},
        description="`iree`, `iree-cli`, `shortfin`, `onnxruntime`, `hooks` or a plug-in's; "
        "or a table of them by target with `default`.",
    )
    requires: Requirements = Field(
        (), description="The toolchain, beside the wheels' own needs. `-r FILE` reads a file."
    )
    test_requires: Requirements = Field(
        (), description="Locked and installed to validate, and in no wheel's metadata."
    )
    hooks: PathText | None = Field(
        None, description="The file of hooks, which call the wheel's code."
    )
    hook_files: Several[PathText] = Field(
        (), description="Patterns of files and folders that the hooks import or read."
    )
    targets: Several[str] | None = Field(None, description="The gate's targets that apply.")
    label: Annotated[str, Field(pattern=r"^([A-Za-z0-9]+([._-][A-Za-z0-9]+)*)?$")] | None = Field(
        None, description='The local version; by default the backend\'s name. "" for none.'
    )
    pin: bool | tuple[str, ...] = Field(
        True, description="Write `requires`, as resolved, into the wheels; or only these packages."
    )
    paths: Several[Folder] = Field((".",), min_length=1, description="The folders to build.")
    pythons: Several[Annotated[str, Field(min_length=1)]] = Field(
        (), description="Versions or paths. By default the one that runs shiptank."
    )
    platforms: Several[PlatformTag] = Field(
        (), description="Platform tags to release for. By default the build host's."
    )
    env: dict[Variable, str] = Field({}, description="Variables for the build.")
    command: CommandLine = Field((), description="Leaves wheels in `$SHIPTANK_WHEELHOUSE`.")
    build_requires: Requirements = Field((), description="More packages for the build.")
    build_timeout: Seconds | None = Field(
        None, description="Seconds for the build for each Python. By default no limit."
    )
    vendor_libraries: bool = Field(
        False, description="Copy the libraries that a built wheel needs into it, and retag it."
    )
    external_libraries: Several[Annotated[str, Field(min_length=1)]] = Field(
        (), description="Patterns of libraries that the user's machine supplies."
    )
    audit_excuses: Annotated[dict[str, str], AfterValidator(_excuses)] = Field(
        {}, description="Findings of the audit that do not block, each with its reason."
    )
    max_wheel_size: ByteSize | None = Field(None, description='As "100MiB". A larger wheel blocks.')
    wheels: Several[PathText] = Field(
        (), description="Patterns of ready-made wheels. Written `paths` are built as well."
    )
    allow_old_wheels: bool = Field(
        False, description="Release a new commit with the last release's ready-made wheels."
    )
    sdist: bool = Field(False, description="Release a source distribution of each of `paths` too.")
    build: bool = Field(True, description="False validates `requires` alone.")
    find_links: Several[Address] = Field(
        (), description="More places to look, as in pip; or `github:OWNER/REPO@TAG`."
    )
    sources: dict[str, Address] = Field({}, description="A package's one origin, by name.")
    pre: bool = Field(False, description="Take pre-releases too.")
    no_deps: bool = Field(False, description="Install `requires` and the wheels, and no more.")
    imports: Several[str] | None = Field(None, description="Modules that must import.")
    files: Several[PathText] = Field((), description="Patterns of more files to release.")
    publish: bool = Field(True, description="False validates, and releases nothing.")
    advisory: bool = Field(False, description="Validated and reported; never blocks or goes out.")

    @field_validator("pin", mode="wrap")
    @classmethod
    def _true_false_or_names(cls, value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        try:
            return parse(value)
        except ValidationError:
            raise ValueError('must be true, false or a list of names, such as ["torch"]') from None

    @model_validator(mode="after")
    def _one_way_to_wheels(self) -> Self:
        if sum((bool(self.command), bool(self.wheels), not self.build)) > 1:
            raise ValueError("may have only one of `command`, `wheels` and `build = false`")
        if self.sdist and not self.builds:
            raise ValueError("builds nothing, so it can have no `sdist`")
        if self.vendor_libraries and not self.builds:
            raise ValueError("builds nothing, so it can have no `vendor-libraries`")
        if not self.build and not self.requires:
            raise ValueError("has `build = false`, so it needs `requires` to validate")
        return self

    @model_validator(mode="after")
    def _hook_files_need_hooks(self) -> Self:
        if self.hook_files and not self.hooks:
            raise ValueError("has `hook-files`, so it needs the `hooks` that import them")
        return self

    def local_version(self, name: str) -> str:
        """The label of the backend `name`, as PEP 440 spells it."""
        label = name if self.label is None else self.label
        return re.sub(r"[._-]+", ".", label).strip(".").lower()

    @property
    def builds(self) -> bool:
        return self.build and (not self.wheels or "paths" in self.model_fields_set)

    @property
    def is_released(self) -> bool:
        return self.publish and not self.advisory

    @property
    def origins(self) -> Origins:
        return Origins(
            find_links=self.find_links, sources=self.sources, pre=self.pre, no_deps=self.no_deps
        )


class CheckSettings(Table):
    run: CommandLine = Field(min_length=1, description="A list of words, or a shell command.")
    name: str | None = Field(None, description="In reports; by default the program's name.")
    requires: Requirements = Field((), description="The packages that it needs.")
    groups: Several[str] = Field((), description="Dependency groups of pyproject.toml, likewise.")
    extras: Several[str] = Field((), description="For `installed`: the wheels' extras, likewise.")
    keep: Several[str] = Field(
        (), description="For `installed`: top packages that only it uses, which no wheel ships."
    )
    when: Literal["source", "installed"] = Field(
        "source", description="Before the build, or in each backend's environment."
    )
    advisory: bool = Field(False, description="Report a failure, and do not block.")
    backends: Several[str] | None = Field(None, description="For `installed`; by default all.")
    pythons: PythonVersions = Field(
        (), description="For `installed`; by default each Python whose wheels differ."
    )
    targets: Several[str] = Field(
        (), description="For `installed`: run it on the host of each of these targets."
    )
    timeout: Seconds = Field(3600, description="Seconds.")

    @model_validator(mode="after")
    def _needs_wheels(self) -> Self:
        for setting in ("extras", "pythons", "targets"):
            if getattr(self, setting) and self.when == "source":
                raise ValueError(
                    f'has `{setting}`, which are the wheels\', so it needs when = "installed"'
                )
        return self


_USUAL_OVERDUE_DAYS = 3


class GateSettings(Table):
    targets: Several[str] = Field(("cpu",), min_length=1, description="Required for a release.")
    tracks: Several[str] = Field(
        (), description="Targets that hold back no release. Each has its own index and pointer."
    )
    overdue_days: Annotated[int, Field(ge=1, le=3650, strict=True)] | None = Field(
        None, description="Days that the nightly or a track may lag. With `tracks`, 3 by default."
    )
    known_failures: PathText = Field(
        "tank/known_failures", description="A folder, a file per lane."
    )
    against: Literal["files", "last-release"] = Field(
        "files", description="Whose failures are known: those `files`, or the `last-release`."
    )
    retries: Retries = Field(0, description="Retries of a new failure, each in a new process.")
    audit_only: Several[str] = Field((), description="Patterns of wheels that no host can install.")
    diagnose: bool = Field(False, description="Have a blocked `nightly` bisect its new failures.")
    diagnose_timeout: Seconds = Field(1800, description="The seconds that it may spend on that.")
    limits: LimitSettings = Field(
        default_factory=lambda: LimitSettings.model_validate({}),
        description="How much a case's figures may grow from the last release.",
    )

    @property
    def in_order(self) -> list[str]:
        """The required targets, then the tracks."""
        return list(dict.fromkeys([*self.targets, *self.tracks]))

    @property
    def days_until_overdue(self) -> int | None:
        return self.overdue_days or (_USUAL_OVERDUE_DAYS if self.tracks else None)


class HistorySettings(Table):
    store: Address = Field(".shiptank/history", description="Where attempts and releases are kept.")


class ReportsSettings(Table):
    repository: Address | None = Field(None, description="The git repository of `report push`.")
    branch: str | None = Field(None, description="Its branch; by default the repository's own.")
    store: Address | None = Field(None, description="Where `report export` writes.")
    names: dict[str, Name] = Field({}, description="A lane's name there; by default its target's.")


class NotifySettings(Table):
    webhook_env: Variable = Field(
        "SHIPTANK_WEBHOOK", description="The variable with a webhook for blocked or failed nights."
    )


def _section(table: type[Table], description: str) -> Any:
    """A table that may be left out, and then has its defaults."""
    return Field(default_factory=lambda: table.model_validate({}), description=description)


class Settings(Table):
    format: Annotated[int, AfterValidator(_format)] = Field(1, description="This file's format.")
    version: VersionSettings = _section(VersionSettings, "How runs are numbered.")
    # Before the tables that name targets, which are checked in this order.
    targets: dict[Name, TargetSettings] = Field({}, description="Changed presets, and new targets.")
    backends: dict[Name, BackendSettings] = Field(
        min_length=1, description="The variants of the project that are built and released."
    )
    suites: dict[Name, Annotated[SerializeAsAny[SuiteSettings], BeforeValidator(_suite)]] = Field(
        {}, description="The tank."
    )
    checks: tuple[CheckSettings, ...] = Field((), description="The project's own commands.")
    gate: GateSettings = _section(GateSettings, "What a release must show.")
    benchmark: BenchmarkSettings = _section(BenchmarkSettings, "How latency is measured and gated.")
    cache: CacheSettings = _section(CacheSettings, "The cache of models, imports and compiles.")
    history: HistorySettings = _section(HistorySettings, "The record of past runs.")
    reports: ReportsSettings = _section(ReportsSettings, "Where copies of the reports go.")
    notify: NotifySettings = _section(NotifySettings, "Who is told of a blocked or failed night.")
    publish: tuple[dict[str, Any], ...] = Field((), description="Where passed runs go.")

    @field_validator("backends", "gate", mode="after")
    @classmethod
    def _no_aliases(cls, value: Any, info: ValidationInfo) -> Any:
        own = info.data.get("targets", {})
        if isinstance(value, GateSettings):
            return _with_target_names(value, own)
        return {name: _with_target_names(backend, own) for name, backend in value.items()}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        targets = self.all_targets()
        if all(backend.advisory for backend in self.backends.values()):
            raise _fault("every backend is advisory, so nothing could block. Make one required.")
        _known("[gate] targets", "target", self.gate.targets, targets)
        _known("[gate] tracks", "target", self.gate.tracks, targets)
        for name, backend in self.backends.items():
            _known(f"[backends.{name}] targets", "target", backend.targets, targets)
            _known(f"[backends.{name}] engine", "target", backend.engine, [*targets, "default"])
            if self.suites and not any(lane.backend == name for lane in self.lanes()):
                raise _fault(
                    f"[backends.{name}] targets has none of the gate's, so nothing would "
                    f"validate it. Add one of: {', '.join(self.gate.targets)}."
                )
        for number, check in enumerate(self.checks, start=1):
            _known(f"[checks #{number}] backends", "backend", check.backends, self.backends)
            _known(f"[checks #{number}] targets", "gate target", check.targets, self.gate.in_order)
            self._check_pythons(f"[checks #{number}]", check.pythons)
        for name, target in self.targets.items():
            self._check_pythons(f"[targets.{name}]", target.pythons)
        self._check_platforms(targets)
        self._check_limits()
        self._check_tracks()
        lanes = [f"{backend}/{target}" for backend in self.backends for target in targets]
        _known("[reports] names", "lane", self.reports.names, lanes)
        return self

    def _check_limits(self) -> None:
        limits = self.gate.limits
        _known("[gate.limits] backends", "backend", limits.backends, self.backends)
        is_benchmarked = any(suite.benchmark for suite in self.suites.values())
        for figure in limits.allowed():
            if not self.suites:
                raise _fault(f"[gate.limits] {figure} has no case to hold. Add a suite.")
            if not (figure.is_exact or is_benchmarked):
                raise _fault(
                    f"[gate.limits] {figure} holds only the suites that are benchmarked, and none "
                    "is. Set `benchmark = true` in one."
                )

    def _check_tracks(self) -> None:
        served = self.tracks()
        for target in self.gate.tracks:
            if target in self.gate.targets:
                raise _fault(f'[gate] has "{target}" in both `targets` and `tracks`. Remove one.')
            if not served[target]:
                raise _fault(
                    f'[gate] tracks has "{target}", and no backend that counts runs on it. '
                    "Add it to a backend's `targets`, or remove it."
                )
        counting = [name for name, backend in self.backends.items() if not backend.advisory]
        if counting == self.track_only():
            raise _fault(
                "every backend runs only on tracks, so nothing could block a release. "
                "Move a target from [gate] `tracks` to `targets`."
            )

    def _check_pythons(self, place: str, pythons: Sequence[str]) -> None:
        named = [python for backend in self.backends.values() for python in backend.pythons]
        # Which version a path or the default is shows only at the build.
        if all(backend.pythons for backend in self.backends.values()):
            versions = [re.match(r"3\.\d+t?", python) for python in named]
            if all(versions):
                _known(f"{place} pythons", "Python", pythons, [v[0] for v in versions if v])

    def _check_platforms(self, targets: Mapping[str, Target]) -> None:
        for name, backend in self.backends.items():
            for target in self.targets_of(name):
                platform = targets[target].platform
                if platform and platform not in backend.platforms:
                    raise _fault(
                        f'[targets.{target}] has the platform "{platform}", which is not in '
                        f"[backends.{name}] platforms. Add it there, or set its `targets`."
                    )

    def targets_of(self, backend: str) -> list[str]:
        """Those of the gate's targets and tracks that apply to it."""
        own = self.backends[backend].targets
        return [name for name in self.gate.in_order if own is None or name in own]

    def tracks(self) -> dict[str, tuple[str, ...]]:
        """The backends of each track."""
        counting = [name for name, backend in self.backends.items() if not backend.advisory]
        return {
            target: tuple(name for name in counting if target in self.targets_of(name))
            for target in self.gate.tracks
        }

    def track_lanes(self) -> list[Lane]:
        return lanes_of_tracks(self.tracks())

    def track_only(self) -> list[str]:
        """The backends that run on tracks, and on none of the required targets."""
        on_tracks = {name for names in self.tracks().values() for name in names}
        required = set(self.gate.targets)
        return [
            name
            for name in self.backends
            if name in on_tracks and required.isdisjoint(self.targets_of(name))
        ]

    def all_targets(self) -> dict[str, Target]:
        targets = dict(PRESETS)
        for name, target in self.targets.items():
            try:
                targets[name] = target.resolve(name)
            except ValueError as error:
                raise _fault(f"[targets.{name}]: {error}") from error
        own = {name: t.retries for name, t in self.targets.items() if t.retries is not None}
        return {n: t.with_(retries=own.get(n, self.gate.retries)) for n, t in targets.items()}

    def lanes(self) -> tuple[Lane, ...]:
        """The gate's lanes, on their first Python and platform. With no suites there are none."""
        if not self.suites:
            return ()
        return tuple(
            Lane(backend=name, target=target)
            for name in self.backends
            for target in self.targets_of(name)
        )


def _with_target_names(table: GateSettings | BackendSettings, own: Container[str]) -> Table:
    """With our names in place of e2eshark's."""
    changes: dict[str, Any] = {}
    if table.targets:
        changes["targets"] = tuple(target_name(name, own) for name in table.targets)
    if isinstance(table, GateSettings):
        changes["tracks"] = tuple(target_name(name, own) for name in table.tracks)
    if isinstance(table, BackendSettings):
        changes["engine"] = {target_name(name, own): e for name, e in table.engine.items()}
    return table.model_copy(update=changes)


def _known(place: str, what: str, names: Any, known: Any) -> None:
    for name in names or ():
        if name not in known:
            raise _fault(f'{place} names the unknown {what} "{name}". {did_you_mean(name, known)}')


def _fault(said: str) -> PydanticCustomError:
    return PydanticCustomError("whole", "{said}", {"said": said})
