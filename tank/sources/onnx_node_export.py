"""Writes the installed onnx package's node cases to a zip file: `onnx_node_export.py OUT`.

It runs as a script beside whichever onnx version a suite pins, so it imports nothing of ours.
"""

import json
import sys
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests


def export(path: str) -> None:
    warnings.simplefilter("ignore")
    index = {}
    with zipfile.ZipFile(path, "w") as archive, np.errstate(all="ignore"):
        for case in load_model_tests(kind="node"):
            model = case.model or onnx.load(Path(str(case.model_dir), "model.onnx"))
            skip = _why_no_engine_can_run(model)
            files = dict(_files(case, model))
            index[case.name] = {
                "rtol": case.rtol,
                "atol": case.atol,
                "skip": skip,
                "files": [*files],
            }
            for name, data in files.items():
                archive.writestr(f"{case.name}/{name}", data)
        archive.writestr("index.json", json.dumps({"format": 1, "cases": index}))


def _why_no_engine_can_run(model: onnx.ModelProto) -> str | None:
    for value in (*model.graph.input, *model.graph.output):
        kind = str(value.type.WhichOneof("value")).removesuffix("_type")
        if kind != "tensor":
            return f'"{value.name}" is of type {kind}; engines take and return tensors'
        if value.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            return f'"{value.name}" holds strings; engines take and return numbers'
    return None


def _files(case: Any, model: onnx.ModelProto) -> Iterator[tuple[str, bytes]]:
    yield "model.onnx", model.SerializeToString()
    if case.data_sets is None:  # Older packages ship the cases as folders.
        for file in sorted(Path(case.model_dir).glob("test_data_set_*/*.pb")):
            yield f"{file.parent.name}/{file.name}", file.read_bytes()
        return
    for number, (inputs, outputs) in enumerate(case.data_sets):
        for side, values in (("input", inputs), ("output", outputs)):
            for k, value in enumerate(values):
                proto = _as_proto(value, getattr(model.graph, side)[k].type)
                yield f"test_data_set_{number}/{side}_{k}.pb", proto.SerializeToString()


def _as_proto(value: Any, declared: onnx.TypeProto) -> Any:
    if declared.HasField("sequence_type"):
        return onnx.numpy_helper.from_list(value)
    if declared.HasField("optional_type"):
        return onnx.numpy_helper.from_optional(value)
    is_proto = isinstance(value, onnx.TensorProto)
    return value if is_proto else onnx.numpy_helper.from_array(np.asarray(value))


if __name__ == "__main__":
    export(sys.argv[1])
