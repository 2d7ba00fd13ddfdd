"""The warm workers of one lane."""

import contextlib
import queue
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tank.environments.venv import Environment
from tank.model.target import Target
from tank.runner.worker import Log, StageError, Worker
from tank.system import machine

_SHARE_OF_MEMORY = 0.8


@dataclass(frozen=True)
class Setup:
    """What a worker is started with."""

    environment: Environment
    engine: str
    target: Target
    hooks: Path | None
    own: tuple[str, ...]
    cwd: Path


class Pool:
    """Lends at most `size` workers at a time. One is started when needed, and kept while sound."""

    def __init__(self, setup: Setup, size: int) -> None:
        self._setup = setup
        self._started: list[Worker] = []
        self._closed = False
        self._idle: queue.LifoQueue[Worker | None] = queue.LifoQueue()
        for _ in range(size):
            self._idle.put(None)

    @contextlib.contextmanager
    def lend(self, log: Log) -> Iterator[Worker]:
        worker = self._idle.get()
        try:
            if worker is None or not worker.alive:
                worker = self._start(log)
            yield worker
        finally:
            if worker is not None and worker.is_bloated():
                worker.stop()
            self._idle.put(worker)

    def interrupt(self) -> None:
        """Makes every thread that waits on a worker return."""
        self._closed = True
        for worker in list(self._started):
            worker.kill()

    def close(self) -> None:
        for worker in self._started:
            worker.stop()

    def _start(self, log: Log) -> Worker:
        setup, target = self._setup, self._setup.target
        limit = target.memory_limit or int(machine.memory() * _SHARE_OF_MEMORY)
        worker = Worker(setup.environment, setup.cwd, limit)
        self._started.append(worker)
        # Only now, or an interrupt could come between the check and the start, and miss it.
        if self._closed:
            raise InterruptedError
        request = {
            "do": "start",
            "engine": setup.engine,
            "target": {"name": target.name, "device": target.device, "flags": target.flags},
            "hooks": str(setup.hooks) if setup.hooks else None,
            "own": setup.own,
        }
        try:
            worker.ask(request, target.timeouts.setup, log)
        except StageError as error:
            error.at_start = True
            raise
        return worker
