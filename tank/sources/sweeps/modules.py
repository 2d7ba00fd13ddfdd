"""Reads and builds sweep modules through a child process. The driver never imports one."""

import contextlib
import math
import queue
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tank.environments.worker_process import Log, Message, StageError, WorkerProcess
from tank.model.case import Program
from tank.model.result import Status
from tank.sources.sweeps.folder import Packed, unpacked
from tank.system import machine, processes
from tank.system.cache import Cache
from tank.system.errors import FailedError, InputError
from tank.system.files import sha256_json

_LOADING = 120  # Seconds to import a module, or to examine one batch of its vectors.
_BATCH = 2000
_idle: "queue.LifoQueue[WorkerProcess]" = queue.LifoQueue()

Arguments = Mapping[str, str]  # Each value as a Python expression.
Examined = tuple[str | None, tuple[float, float] | None]  # Why it is invalid; its tolerance.


class BuildError(FailedError):
    """build() raised, crashed or hung, which costs its vector alone."""

    def __init__(self, message: str, status: Status = Status.FAIL, log: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.log = log


@dataclass(frozen=True)
class Axis:
    """One key of a suite. A key such as "a,b" has several names, which vary together."""

    names: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Module:
    folder: Packed
    name: str
    calls: bool  # Whether it has run(), and not build().
    timeout: float | None
    examines: bool  # Whether it has invalidate_vector or tolerance.
    suites: dict[str, tuple[Axis, ...]]

    def size(self, suite: str) -> int:
        return math.prod(len(axis.rows) for axis in self.suites[suite])

    def digest(self, suite: str) -> str:
        return sha256_json([(axis.names, axis.rows) for axis in self.suites[suite]])


def read_module(folder: Packed, name: str, cache: Cache) -> Module:
    reply = _read(folder, name, cache, do="describe")
    suites = {
        suite: tuple(Axis(tuple(a["names"]), tuple(map(tuple, a["rows"]))) for a in axes)
        for suite, axes in reply["suites"].items()
    }
    return Module(folder, name, reply["calls"], reply["timeout"], reply["examines"], suites)


def examine(module: Module, vectors: Sequence[Arguments], cache: Cache) -> Iterator[Examined]:
    if not module.examines:
        yield from [(None, None)] * len(vectors)
        return
    for start in range(0, len(vectors), _BATCH):
        batch = vectors[start : start + _BATCH]
        reply = _read(module.folder, module.name, cache, do="examine", vectors=batch)
        yield from ((why, margins and tuple(margins)) for why, margins in reply["found"])


def build(folder: Packed, name: str, vector: Arguments, timeout: float, cache: Cache) -> Program:
    log = Log()
    about = _about(folder, name, cache)
    request = {**about, "do": "build", "arguments": vector, "cache": str(cache.root)}
    try:
        with _child() as child:
            _ask(child, {**about, "do": "load"}, _LOADING, log)
            return Program.model_validate(_ask(child, request, timeout, log))
    except StageError as error:
        message = f"build() of {name}: {error.message}"
        raise BuildError(message, error.status, log.text()) from error


def _read(folder: Packed, name: str, cache: Cache, **request: object) -> Message:
    file = f"{folder.path}/{name.replace('.', '/')}.py"
    try:
        with _child() as child:
            return _ask(child, {**_about(folder, name, cache), **request}, _LOADING, Log())
    except StageError as error:
        message = error.message if error.message.startswith(file) else f"{file}: {error.message}"
        raise InputError(f"{message.removesuffix('.')}.") from error


def _about(folder: Packed, name: str, cache: Cache) -> Message:
    return {"folder": str(unpacked(folder.sha256, cache)), "path": folder.path, "module": name}


def _ask(child: WorkerProcess, request: Message, timeout: float, log: Log) -> Message:
    child.peak = 0
    reply = child.exchange(request, timeout, log)
    if "error" in reply:
        raise StageError(Status.FAIL, ": ".join(filter(None, (reply["place"], reply["error"]))))
    return reply


@contextlib.contextmanager
def _child() -> Iterator[WorkerProcess]:
    """There are as many as threads have wanted at once."""
    child = _idle_child() or WorkerProcess(
        processes.own_module("tank.sources.sweeps.child"),
        Path(tempfile.gettempdir()),
        {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"},
        machine.usable_memory(),
    )
    try:
        yield child
    except StageError:
        _keep(child)
        raise
    except BaseException:
        child.stop()  # Its answer may be yet to come, and would be taken for the next one.
        raise
    _keep(child)


def _idle_child() -> WorkerProcess | None:
    with contextlib.suppress(queue.Empty):
        while not (child := _idle.get_nowait()).is_running():
            child.stop()
        return child
    return None


def _keep(child: WorkerProcess) -> None:
    if child.holds_too_much_memory():
        child.stop()
    elif child.alive:
        _idle.put(child)
