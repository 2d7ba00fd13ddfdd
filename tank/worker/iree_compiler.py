"""IREE's ONNX importer and compiler, called in this process."""

import functools
import mmap
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .compile_cache import diagnostics
from .context import EngineError
from .onnx_weights import Weights

# One flag, under the names that different compilers know it by.
_SPELLINGS = ("--iree-rocm-target", "--iree-hip-target")


def flag_name(flag: str) -> str:
    name = flag.partition("=")[0]
    return _SPELLINGS[0] if name in _SPELLINGS else name


def external_files(model: Path) -> list[Path]:
    """The files beside `model` that hold its weights."""
    with model.open("rb") as file:
        if not model.stat().st_size:
            return []
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            # How protobuf writes {key: "location", value: ...}. Parsing it all would take longer.
            found = re.finditer(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])", data)
            spans = [(entry.end(), _varint(entry[1])) for entry in found]
            names = {os.fsdecode(data[start : start + size]) for start, size in spans}
    return [model.parent / name for name in sorted(names) if os.path.isfile(model.parent / name)]  # noqa: PTH113


def _varint(data: bytes) -> int:
    return sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(data))


def import_onnx(model: Path, mlir: Path) -> None:
    """Does what iree-import-onnx does by default."""
    import onnx
    from iree.compiler import ir
    from iree.compiler.extras import onnx_importer

    class Attributes(onnx_importer.ContextCache):  # type: ignore[misc]
        # Not a closure: a class waits for the garbage collector, and would keep the files mapped.
        weights: Weights

        def tensor_proto_to_attr(self, tensor: Any) -> Any:
            return super().tensor_proto_to_attr(self.weights.with_bytes(tensor))

    weights = Weights(model)
    proto = onnx.load(model, format="protobuf", load_external_data=False)
    weights.inline_small(proto)
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(proto, data_prop=True))
    del proto
    module = info.create_module(context=ir.Context()).operation
    attributes = Attributes(module.context)
    attributes.weights = weights
    onnx_importer.NodeImporter.define_function(info.main_graph, module, attributes).import_all()
    module.verify()
    # Text, though bytecode is half the size: bytecode keeps the importer's unknown locations, and
    # from those IREE 3.9 makes a module that its own runtime refuses to load.
    with mlir.open("wb") as file:
        module.print(file=file, binary=True, assume_verified=True)


def compile_mlir(mlir: Path, module: Path, flags: Sequence[str]) -> None:
    spelled = [as_spelled_here(flag) for flag in flags]
    with diagnostics() as said:
        compiled = _compile_here(mlir, module, spelled)
        if compiled is None:
            compiled = _compile_with_tool(mlir, module, spelled)
    if not compiled:
        raise EngineError(first_error(said[0]))


def first_error(diagnostics: str) -> str:
    if found := re.search(r"error: (.+)", diagnostics):
        return found[1]
    return diagnostics.strip().partition("\n")[0] or "the compiler failed and gave no reason"


def _compile_here(mlir: Path, module: Path, flags: list[str]) -> bool | None:
    """None if a flag is one of the process-wide ones, which a Session rejects."""
    from iree.compiler import api

    session = api.Session()
    try:
        session.set_flags(*flags)
    except ValueError:
        return None
    invocation = session.invocation()
    try:
        invocation.enable_console_diagnostics()
        source = api.Source.open_file(session, str(mlir))
        if not (invocation.parse_source(source) and invocation.execute()):
            return False
        output = api.Output.open_file(str(module))
        invocation.output_vm_bytecode(output)
        output.keep()
        output.close()
        return True
    finally:
        invocation.close()
        session.close()


def _compile_with_tool(mlir: Path, module: Path, flags: list[str]) -> bool:
    from iree.compiler.tools import binaries

    command = [binaries.find_tool("iree-compile"), str(mlir), "-o", str(module), *flags]
    code = subprocess.run(command, check=False).returncode
    if code < 0:
        # Die as the tool did, so that a crash reads the same whichever way it was compiled.
        os.kill(os.getpid(), -code)
    return code == 0


def as_spelled_here(flag: str) -> str:
    name, equals, value = flag.partition("=")
    if name not in _SPELLINGS or name in _session_flags():
        return flag
    return next((other + equals + value for other in _SPELLINGS if other in _session_flags()), flag)


@functools.cache
def _session_flags() -> set[str]:
    from iree.compiler import api

    return {flag.partition("=")[0] for flag in api.Session().get_flags()}
