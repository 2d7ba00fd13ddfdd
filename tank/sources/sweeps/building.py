"""Turns what a module's build() returns into a program in the cache. For the child process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tank.formats import arrays
from tank.formats.onnx_model import read_signature
from tank.model.case import Dataset, Program
from tank.sources.reference import reference_session
from tank.sources.sweeps.reading import ShapeError
from tank.system.cache import Cache
from tank.system.files import link_or_copy
from tank.worker.tensors import Array

_MLIR_BYTECODE = b"ML\xefR"


def program_of(built: Any, home: Path, cache: Cache) -> Program:
    """A relative path is of a file that build() wrote, or else of one in its module's `home`."""
    if not isinstance(built, tuple | list) or len(built) not in (2, 3):
        raise ShapeError(
            f"it must return (program, inputs) or (program, inputs, expected), not {built!r:.60}"
        )
    main, files = _files(built[0], home, cache)
    inputs = _arrays(built[1], "inputs")
    is_onnx = main.endswith(".onnx")
    names = []
    if is_onnx:
        names = [p.name for p in read_signature(cache.blob(files[main]), "its program").inputs]
        if len(names) != len(inputs):
            raise ShapeError(f"its program takes {len(names)} inputs, and it gave {len(inputs)}")
    if len(built) == 3 and built[2] is not None:
        expected = _arrays(built[2], "expected")
    elif is_onnx:
        expected = _reference(main, files, dict(zip(names, inputs, strict=True)), cache)
    else:
        raise ShapeError("onnxruntime cannot be the reference for MLIR. Return `expected` too")
    if not expected:
        raise ShapeError("it expects no output, so nothing would be compared")
    dataset = Dataset(
        inputs=tuple(arrays.store(array, cache) for array in inputs),
        outputs=tuple(arrays.store(array, cache) for array in expected),
    )
    return Program(
        language="onnx" if is_onnx else "mlir", main=main, files=files, datasets=(dataset,)
    )


def _files(program: Any, home: Path, cache: Cache) -> tuple[str, dict[str, str]]:
    if hasattr(program, "SerializeToString"):
        program = program.SerializeToString(deterministic=True)
    if isinstance(program, str) and program.endswith((".onnx", ".mlir", ".mlirbc")):
        program = program if "\n" in program else Path(program)
    if isinstance(program, Path):
        return _files_at(program if program.exists() else home / program, cache)
    if not isinstance(program, str | bytes):
        raise ShapeError(
            f"its program must be an ONNX model, its bytes, MLIR or a path, not {program!r:.60}"
        )
    data = program.encode() if isinstance(program, str) else program
    is_mlir = isinstance(program, str) or data.startswith(_MLIR_BYTECODE)
    main = "model.mlir" if is_mlir else "model.onnx"
    return main, {main: cache.add_bytes(data)}


def _files_at(path: Path, cache: Cache) -> tuple[str, dict[str, str]]:
    if path.suffix != ".onnx":
        return "model.mlir", {"model.mlir": cache.add_file(path)}
    beside = read_signature(path, path.name).external_files
    weights = {name: cache.add_file(path.parent / name) for name in beside}
    return "model.onnx", {"model.onnx": cache.add_file(path), **weights}


def _arrays(given: Any, what: str) -> list[Array]:
    if not isinstance(given, Sequence) or isinstance(given, str | bytes):
        raise ShapeError(f"its {what} must be a list of arrays, not a {type(given).__name__}")
    found = [np.asarray(each) for each in given]
    if any(array.dtype.kind in "OUSM" for array in found):
        raise ShapeError(f"its {what} must be arrays of numbers")
    return found


def _reference(
    main: str, files: dict[str, str], feed: dict[str, Array], cache: Cache
) -> list[Array]:
    with cache.scratch() as scratch:
        for name, sha256 in files.items():
            link_or_copy(cache.blob(sha256), scratch / name)
        try:
            outputs = reference_session(str(scratch / main)).run(None, feed)
        except Exception as error:
            cause = str(error).replace(f"{scratch}/", "")
            raise ShapeError(
                f"onnxruntime cannot be its reference ({cause}). Return `expected` too"
            ) from error
    return _arrays(outputs, "outputs")
