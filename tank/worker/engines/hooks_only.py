"""No compiler and no runtime: the project's hooks do all the work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..context import HooksError, TargetInfo
from ..gpu_drivers import device_names
from .base import Engine, WorkerServices


class HooksEngine(Engine):
    name = "hooks"
    drivers = ("local-task", "local-sync", "cuda", "hip")
    packages = ("numpy",)
    compiler = None

    def __init__(self, target: TargetInfo, services: WorkerServices) -> None:
        super().__init__(target, services)
        self.survives_failure = target.is_cpu

    def devices(self) -> list[str]:
        return device_names(self.target)

    def load(self, module: str | Path) -> Any:
        return Path(module)

    def invoke(self, handle: Any, inputs: Sequence[Any], entry: str | None = None) -> list[Any]:
        raise HooksError(
            'engine = "hooks" has no runtime to invoke. In the backend\'s `hooks` file, define '
            "`invoke(handle, inputs)` so that it calls your own."
        )


ENGINE = HooksEngine
