"""A checked copy of the code that a lane's workers load from the run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tank.model.plan import Backend, File
from tank.system.errors import FailedError
from tank.system.files import copy_atomic, sha256_file


@dataclass(frozen=True)
class WorkerCode:
    """Where the copies are, as the worker's `hooks` and `start` requests take it."""

    hooks: dict[str, Any] | None
    plugin: dict[str, str] | None


def copy_worker_code(backend: Backend, target: str, run: Path, folder: Path) -> WorkerCode:
    """Workers load a copy, so that the code which runs is the code whose digest was checked."""
    hooks = plugin = None
    if backend.hooks:
        for file in backend.hook_files:
            _copy(file, run, folder)
        path = _copy(backend.hooks, run, folder)
        hooks = {"path": str(path), "files": list(backend.hook_files_by_name())}
    engine = backend.engine_plugins.get(backend.engine(target))
    if engine and engine.module:
        plugin = {"path": str(_copy(engine.module, run, folder)), "attribute": engine.attribute}
    return WorkerCode(hooks, plugin)


def _copy(file: File, run: Path, folder: Path) -> Path:
    copy = folder / file.path
    if (run / file.path).is_file():
        copy_atomic(run / file.path, copy)
        if sha256_file(copy) == file.sha256:
            return copy
    raise FailedError(f"{file.path} is missing or changed since the build. Build again.")
