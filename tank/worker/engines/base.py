"""What every engine offers to the worker and to hooks."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from .. import iree_compiler
from ..context import Case, EngineError, Target


class Engine(ABC):
    """Imports and compiles with IREE's compiler. A subclass adds a runtime."""

    name: ClassVar[str]
    drivers: ClassVar[tuple[str, ...]]
    packages: ClassVar[tuple[str, ...]]  # What it needs in the wheel's environment.
    survives_failure: bool = False  # Whether the process can go on after a failed call.

    case: Case
    invoked: str | None = None

    def __init__(self, target: Target) -> None:
        self.target = target

    def begin(self, case: Case) -> None:
        self.case, self.invoked = case, None

    def flags(self) -> list[str]:
        return merge_flags(self.target.flags, self.case.flags)

    def import_model(self, model: Any) -> Path:
        """ONNX, as a file or a ModelProto, to an MLIR file. MLIR passes through."""
        if hasattr(model, "SerializeToString"):
            path = self._new_file("onnx")
            path.write_bytes(model.SerializeToString())
            model = path
        model = Path(model)
        if model.suffix in (".mlir", ".mlirbc") or (
            self.case.format == "mlir" and model.suffix != ".onnx"
        ):
            return Path(model)
        mlir = self._new_file("mlir")
        iree_compiler.import_onnx(model, mlir)
        return mlir

    def compile(self, mlir: str | Path, flags: Sequence[str] | None = None) -> Path:
        module = self._new_file("vmfb")
        iree_compiler.compile_mlir(Path(mlir), module, self.flags() if flags is None else flags)
        return module

    @abstractmethod
    def devices(self) -> list[str]:
        """The names of the target's devices on this host. Raises DeviceError with the cause."""

    @abstractmethod
    def load(self, module: str | Path) -> Any: ...

    @abstractmethod
    def invoke(self, handle: Any, inputs: Sequence[Any], entry: str | None = None) -> list[Any]:
        """Calls the module with numpy arrays, and returns numpy arrays."""

    def _new_file(self, suffix: str) -> Path:
        return self.case.workdir / f"{uuid.uuid4().hex[:8]}.{suffix}"

    def _choose_entry(self, exported: Sequence[str], entry: str | None) -> str:
        public = [name for name in exported if not name.startswith("__") and "$async" not in name]
        wanted = entry or self.case.entry
        if wanted is None:
            usual = public if len(public) == 1 else [n for n in ("main", "forward") if n in public]
            wanted = usual[0] if usual else None
        if wanted is None or wanted not in public:
            raise EngineError(
                f"the module has no entry {wanted or 'by default'}. Set `entry` to one of: "
                f"{', '.join(public)}"
            )
        self.invoked = wanted
        return wanted

    def _declared(self, position: int) -> str | None:
        dtypes = self.case.output_dtypes
        return dtypes[position] if position < len(dtypes) else None

    def _device_number(self) -> int:
        return int(self.target.device.partition("://")[2] or 0)


def merge_flags(first: Sequence[str], then: Sequence[str]) -> list[str]:
    """Both lists, less those of `first` that `then` sets again."""
    replaced = {iree_compiler.flag_name(flag) for flag in then}
    return [*(flag for flag in first if iree_compiler.flag_name(flag) not in replaced), *then]
