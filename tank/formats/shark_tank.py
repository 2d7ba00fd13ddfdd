"""Writes cases in the layout of SHARK's tank."""

import csv
import hashlib
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tank.formats import arrays
from tank.model.case import CaseRef, Program, Tolerance
from tank.system.cache import Cache
from tank.system.documents import Document, Value
from tank.system.files import link_or_copy, safe_name
from tank.worker.tensors import Array

_MOST_PIECES = 1024


class Layout(Value):
    dtype: str
    shape: tuple[int, ...]


class CaseFile(Document):
    """case.json, our addition to a model's folder: what .npz and the split output lose."""

    case: str
    inputs: tuple[Layout, ...]
    outputs: tuple[Layout, ...]
    tolerance: Tolerance
    flags: tuple[str, ...]


def model_names(cases: Sequence[CaseRef]) -> dict[str, str]:
    """The tank has no suites, so a name that two cases share gets its suite before it."""

    def flat(name: str) -> str:
        return safe_name(name.replace("/", "_"))

    uses = Counter(flat(case.name).lower() for case in cases)
    names = {c.id: flat(c.name if uses[flat(c.name).lower()] == 1 else c.id) for c in cases}
    uses = Counter(name.lower() for name in names.values())
    return {id_: name if uses[name.lower()] == 1 else safe_name(id_) for id_, name in names.items()}


def write_model(
    tank: Path, name: str, case: CaseRef, program: Program, mlir: Path, entry: str, cache: Cache
) -> list[str]:
    """Writes one model's folder, and returns its row of all_models.csv."""
    framework = program.language
    folder = tank / f"{name}_{framework}"
    link_or_copy(mlir, folder / f"{name}_{framework}.mlir")
    dataset = program.datasets[0]
    outputs = [arrays.load(tensor, cache) for tensor in dataset.outputs]
    _save(folder / "inputs.npz", (arrays.load(tensor, cache) for tensor in dataset.inputs))
    _save(folder / "golden_out.npz", _as_shark_stores(outputs))
    np.save(folder / "function_name.npy", np.array(entry))
    with mlir.open("rb") as file:
        np.save(folder / "hash.npy", np.array(hashlib.file_digest(file, "blake2b").hexdigest()))
    CaseFile(
        case=case.id,
        inputs=tuple(Layout(dtype=t.dtype, shape=t.shape) for t in dataset.inputs),
        outputs=tuple(Layout(dtype=t.dtype, shape=t.shape) for t in dataset.outputs),
        tolerance=case.tolerance,
        flags=program.flags,
    ).write(folder / "case.json")
    dialect = "torch" if framework == "onnx" else "linalg"
    margins = [str(case.tolerance.rtol), str(case.tolerance.atol)]
    return [name, dialect, framework, *margins, "default", "None", *["False"] * 3, "", ""]


def write_listing(tank: Path, rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(sorted(map(list, rows)))
    (tank / "all_models.csv").write_text(text.getvalue())


def _as_shark_stores(outputs: list[Array]) -> list[Array]:
    """SHARK's readers stack the arrays again, so a lone output is split along its first axis."""
    if len(outputs) == 1 and outputs[0].ndim and 0 < len(outputs[0]) <= _MOST_PIECES:
        return [outputs[0][k, ...] for k in range(len(outputs[0]))]
    return outputs


def _save(path: Path, values: Iterable[Array]) -> None:
    # numpy cannot name ml_dtypes' types in a file, so they go as plain bytes of that size.
    plain = (a if a.dtype.type.__module__ == "numpy" else _raw(a) for a in values)
    np.savez(path, *plain)


def _raw(array: Array) -> Array:
    return array.view(f"V{array.dtype.itemsize}")
