"""A lane's file of known failures and planned skips."""

from pathlib import Path
from typing import Annotated, Literal

import tomlkit
from pydantic import Field

from tank.model.plan import Expectations, KnownFailure
from tank.model.result import Lane, Stage
from tank.settings import Table
from tank.system.files import write_atomic
from tank.system.text import read_text, read_toml

Reason = Annotated[str, Field(min_length=1)]


class _Failure(Table):
    stage: Literal["import", "compile", "run", "compare"]
    reason: Reason


class _File(Table):
    format: Literal[1] = 1
    failures: dict[str, _Failure] = {}
    skips: dict[str, Reason] = {}


def path_for(folder: Path, lane: Lane) -> Path:
    return folder / f"{lane.slug}.toml"


def read_expectations(path: Path) -> Expectations:
    if not path.exists():
        return Expectations()
    file = _File.parse(read_toml(path), path)
    failures = {
        case: KnownFailure(stage=Stage(failure.stage), reason=failure.reason)
        for case, failure in file.failures.items()
    }
    return Expectations(failures=failures, skips=file.skips)


def write_expectations(path: Path, new: Expectations) -> None:
    """Changes only the entries that differ, so the user's comments and reasons stay."""
    old = read_expectations(path)
    document = tomlkit.parse(read_text(path) if path.exists() else "format = 1\n")
    if new.failures:
        document.setdefault("failures", tomlkit.table(is_super_table=True))
    for case in old.failures.keys() - new.failures.keys():
        del document["failures"][case]
    for case, failure in sorted(new.failures.items()):
        if old.failures.get(case) != failure:
            document["failures"][case] = failure.model_dump(mode="json")
    for case, reason in sorted(new.skips.items()):
        if old.skips.get(case) != reason:
            document.setdefault("skips", tomlkit.table())[case] = reason
    write_atomic(path, tomlkit.dumps(document))
