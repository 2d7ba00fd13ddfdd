"""What every engine offers to the worker and to hooks."""

import itertools
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from .. import iree_compiler
from ..compile_cache import Memo
from ..context import Case, EngineError, Target


@dataclass(frozen=True)
class Support:
    """What the worker gives an engine."""

    memo: Memo
    credit: Callable[[str], None]  # Notes that an installed file did part of the work.
    torchtolinalg: bool = False


class Engine(ABC):
    """Imports and compiles with IREE's compiler. A subclass adds a runtime."""

    name: ClassVar[str]
    drivers: ClassVar[tuple[str, ...]]
    packages: ClassVar[tuple[str, ...]]  # What it needs in the wheel's environment.
    way: ClassVar[tuple[str, ...]] = ()  # Set if it compiles in a way of its own, not to be shared.
    survives_failure: bool = False  # Whether the process can go on after a failed call.

    case: Case
    invoked: str | None = None

    def __init__(self, target: Target, support: Support) -> None:
        self.target = target
        self._support = support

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
        files = [model, *iree_compiler.external_files(model)]
        self._once("import", files, (), mlir, lambda: self._import(model, mlir))
        if self._support.torchtolinalg:
            return self._compiled("lower", mlir, [*self.flags(), "--compile-to=input"], "mlir")
        return mlir

    def compile(self, mlir: str | Path, flags: Sequence[str] | None = None) -> Path:
        return self._compiled(
            "compile", Path(mlir), self.flags() if flags is None else flags, "vmfb"
        )

    @abstractmethod
    def devices(self) -> list[str]:
        """The names of the target's devices on this host. Raises DeviceError with the cause."""

    @abstractmethod
    def load(self, module: str | Path) -> Any: ...

    @abstractmethod
    def invoke(self, handle: Any, inputs: Sequence[Any], entry: str | None = None) -> list[Any]:
        """Calls the module with numpy arrays, and returns numpy arrays."""

    def _import(self, model: Path, mlir: Path) -> None:
        iree_compiler.import_onnx(model, mlir)

    def _compile(self, mlir: Path, output: Path, flags: Sequence[str]) -> None:
        iree_compiler.compile_mlir(mlir, output, flags)

    def _compiled(self, step: str, mlir: Path, flags: Sequence[str], suffix: str) -> Path:
        output = self._new_file(suffix)
        near = mlir.relative_to(Path.cwd()) if mlir.is_relative_to(Path.cwd()) else mlir
        self._once(step, [mlir], flags, output, lambda: self._compile(near, output, flags))
        return output

    def _once(
        self,
        step: str,
        inputs: list[Path],
        flags: Sequence[str],
        output: Path,
        work: Callable[[], None],
    ) -> None:
        if self._support.memo.make(step, inputs, [*flags, *self.way], output, work):
            # The entry was made by files with these very bytes, which is what its key says.
            self._support.credit(f"{sysconfig.get_path('platlib')}/iree/compiler/__init__.py")

    def _new_file(self, suffix: str) -> Path:
        """The same name each night, since it ends up in diagnostics and in the module."""
        names = (self.case.workdir / f"step{n}.{suffix}" for n in itertools.count(1))
        return next(path for path in names if not path.exists())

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
