"""onnxruntime. It loads ONNX files itself, so it has no compiler."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..context import DeviceError, EngineError, TargetInfo
from ..gpu_drivers import device_names
from .base import Engine, WorkerServices

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"


class OnnxRuntimeEngine(Engine):
    name = "onnxruntime"
    drivers = ("local-task", "local-sync", "cuda")
    packages = ("onnxruntime",)
    compiler = None

    def __init__(self, target: TargetInfo, services: WorkerServices) -> None:
        super().__init__(target, services)
        self.survives_failure = target.is_cpu
        self._provider = _CPU if target.is_cpu else _CUDA

    def devices(self) -> list[str]:
        import onnxruntime

        if self._provider not in onnxruntime.get_available_providers():
            raise DeviceError(f"this onnxruntime has no {self._provider}. Require onnxruntime-gpu.")
        return device_names(self.target)

    def import_model(self, model: Any) -> Path:
        path = super().import_model(model)
        if self._is_mlir(path):
            raise EngineError("onnxruntime runs ONNX models, and this case is MLIR")
        return path

    def load(self, module: str | Path) -> Any:
        import onnxruntime

        if self.case.parameters or self.case.modules:
            raise EngineError(
                "onnxruntime loads one ONNX model, and this case has `parameters` or `modules`. "
                "Skip it for this backend."
            )
        options = {}
        if self._provider == _CUDA:
            # TF32 keeps 10 bits of a float32's mantissa, which is outside the default tolerance.
            options = {"device_id": self.target.device_number, "use_tf32": 0}
        session = onnxruntime.InferenceSession(str(module), providers=[(self._provider, options)])
        # When a provider fails to start or to run, onnxruntime only warns and uses the CPU.
        if self._provider not in session.get_providers():
            raise DeviceError(f"{self._provider} did not start. Check its CUDA libraries.")
        session.disable_fallback()
        return session

    def invoke(self, handle: Any, inputs: Sequence[Any], entry: str | None = None) -> list[Any]:
        names = [value.name for value in handle.get_inputs()]
        if len(names) != len(inputs):
            raise EngineError(f"the model takes {len(names)} inputs, and was given {len(inputs)}")
        return list(handle.run(None, dict(zip(names, inputs, strict=True))))


ENGINE = OnnxRuntimeEngine
