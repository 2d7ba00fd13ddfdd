"""The driver's handle on one worker process in the wheel's environment."""

from pathlib import Path

from tank.environments.venv import Environment
from tank.environments.worker_process import Log, Message, StageError, WorkerProcess
from tank.model.result import Status
from tank.runner.shared_cache import SharedCache

_LAUNCH = Path(__file__).parents[1] / "worker" / "launch.py"


class Worker(WorkerProcess):
    def __init__(
        self, environment: Environment, cwd: Path, memory_limit: int, shared: SharedCache | None
    ) -> None:
        # -I keeps the current folder and the user's own packages off the path.
        command = [str(environment.python), "-I", "-u", str(_LAUNCH)]
        super().__init__(command, cwd, environment.variables(), memory_limit)
        self.cache_use: Message = {}  # What the engine's cache did for the last request.
        self._shared = shared

    def ask(self, request: Message, timeout: float, log: Log) -> Message:
        """The reply. Raises StageError, after which the worker may no longer be `alive`."""
        self.peak = 0
        self.cache_use = {}
        reply = self.exchange(request, timeout, log)
        while self._shared and "want" in reply:
            self._shared.fetch(reply["want"])
            reply = self.exchange({}, timeout, log)
        self.cache_use = reply.get("cache", {})
        if self._shared:
            for key in self.cache_use.get("made", ()):
                self._shared.offer(key)
        if "error" not in reply:
            return reply
        if reply["exits"]:
            self.stop(log)
        status = Status.CRASH if reply["kind"] == "memory" else Status.FAIL
        raise StageError(status, reply["error"], reply["kind"])
