"""Works out what a check needs installed, beside the wheels."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.dependency_groups import resolve_dependency_groups
from packaging.utils import canonicalize_name

from release.checkout.distribution import Distribution
from release.wheels.contents import read_wheel
from tank.model.lock import Pin
from tank.model.plan import Check
from tank.system.errors import InputError, did_you_mean


def tools_for(check: Check, source: Path, wheels: Sequence[Path]) -> list[str]:
    tools = [*check.requires]
    tools += [line for group in check.groups for line in in_group(Distribution(source), group)]
    tools += [line for extra in check.extras for line in _with_extra(wheels, extra)]
    return list(dict.fromkeys(tools))


def in_group(project: Distribution, name: str) -> tuple[str, ...]:
    groups = project.setting("dependency-groups")
    groups = groups if isinstance(groups, dict) else {}
    if canonicalize_name(name) not in map(canonicalize_name, groups):
        raise InputError(
            f'`groups` names "{name}", which is not in the [dependency-groups] of pyproject.toml. '
            + did_you_mean(name, groups)
        )
    try:
        return resolve_dependency_groups(groups, name)
    except (ExceptionGroup, ValueError) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        raise InputError(
            f'pyproject.toml: the dependency group "{name}": {cause}. Correct it.'
        ) from error


def _with_extra(wheels: Sequence[Path], extra: str) -> list[str]:
    """uv would only warn of an extra that does not exist."""
    offers = [
        (wheel.name, canonicalize_name(name))
        for wheel in map(read_wheel, wheels)
        for name in wheel.metadata.get_all("Provides-Extra", [])
    ]
    if found := [f"{owner}[{name}]" for owner, name in offers if name == canonicalize_name(extra)]:
        return found
    choice = did_you_mean(extra, [name for _, name in offers])
    raise InputError(f'`extras` names "{extra}", which no wheel has. {choice}')


@contextlib.contextmanager
def explaining_conflicts(ours: Sequence[Pin]) -> Iterator[None]:
    """A tool may itself depend on the project, with a cap that a date is far above."""
    try:
        yield
    except InputError as error:
        if not any(f"{pin.name}=={pin.version}" in str(error) for pin in ours):
            raise
        raise InputError(
            f"{str(error).rpartition(chr(10))[0]}\n"
            "One of these does not accept the version of your wheel. If it sets an upper limit, "
            'use scheme = "dev" in [version], which stays near your own numbers.'
        ) from error
