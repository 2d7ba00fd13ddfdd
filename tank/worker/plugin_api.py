"""What an engine plug-in can import from `shiptank` in the wheel's environment."""

from .compiler import Compiler
from .context import DeviceError, EngineError
from .engines.base import Engine
from .engines.iree import IreeEngine
from .engines.onnx_runtime import OnnxRuntimeEngine
from .iree_compiler import IreeCompiler

__all__ = [
    "Compiler",
    "DeviceError",
    "Engine",
    "EngineError",
    "IreeCompiler",
    "IreeEngine",
    "OnnxRuntimeEngine",
]
