"""Expected outputs from onnxruntime, in a process of its own: it can crash, and holds memory."""

import contextlib
import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from tank.formats import arrays
from tank.formats.onnx_model import read_signature
from tank.model.case import Program, Tensor
from tank.system import processes
from tank.system.cache import Cache
from tank.system.disks import raise_if_disk_full
from tank.system.documents import Document
from tank.system.errors import InputError
from tank.system.files import link_or_copy, sha256_json
from tank.system.text import tail
from tank.worker import tensors

_TIMEOUT = 3600


@dataclass(frozen=True)
class _Evaluator:
    package: str
    remedy: str


_ONNXRUNTIME = _Evaluator(
    "onnxruntime", "Check the inputs' shapes and ranges, or give the expected `outputs` as files."
)
_FLOAT64 = _Evaluator("onnx", "`noise` needs the model in float64. Use another rule for it.")


class _Outputs(Document):
    tensors: tuple[Tensor, ...]


def reference_outputs(
    main: str,
    files: Mapping[str, str],
    inputs: Mapping[str, Tensor],
    shown: str,
    cache: Cache,
    by: _Evaluator = _ONNXRUNTIME,
) -> tuple[Tensor, ...]:
    """Remembered apart from the case, since --cleanup drops a model and keeps its outputs."""
    feed = {name: tensor.digest() for name, tensor in inputs.items()}
    key = sha256_json([by.package, metadata.version(by.package), main, dict(files), feed])
    cached = cache.root / "references" / f"{key}.json"
    with contextlib.suppress(FileNotFoundError, InputError):
        outputs = _Outputs.read(cached).tensors
        if all(cache.has(tensor.sha256) for tensor in outputs):
            return outputs
    outputs = _computed(main, files, inputs, shown, cache, by)
    _Outputs(tensors=outputs).write(cached)
    return outputs


def with_float64(program: Program, shown: str, cache: Cache) -> Program:
    """Adds the outputs that an ONNX program gives in float64, unless its source had them."""
    if all(dataset.float64 for dataset in program.datasets):
        return program
    ports = read_signature(cache.blob(program.files[program.main]), shown).inputs
    datasets = []
    for dataset in program.datasets:
        feed = {port.name: tensor for port, tensor in zip(ports, dataset.inputs, strict=False)}
        precise = reference_outputs(program.main, program.files, feed, shown, cache, _FLOAT64)
        datasets.append(dataset.with_(float64=precise))
    return program.with_(datasets=tuple(datasets))


def _computed(
    main: str,
    files: Mapping[str, str],
    inputs: Mapping[str, Tensor],
    shown: str,
    cache: Cache,
    by: _Evaluator,
) -> tuple[Tensor, ...]:
    with cache.scratch() as scratch:
        for name, sha256 in files.items():
            link_or_copy(cache.blob(sha256), scratch / "model" / name)
        feed = {name: arrays.described(tensor, cache) for name, tensor in inputs.items()}
        (scratch / "inputs.json").write_text(json.dumps(feed))
        command = processes.own_module(__name__, by.package, scratch / "model" / main)
        finished = processes.run(command, cwd=scratch, timeout=_TIMEOUT)
        if not finished.ok:
            raise_if_disk_full(f"{shown}: {by.package} failed", finished.output, scratch)
            raise InputError(
                f"{shown}: {by.package} {finished.ending}:\n{tail(finished.output, 3)}\n{by.remedy}"
            )
        return tuple(
            Tensor(dtype=o["dtype"], shape=o["shape"], sha256=cache.move_in(scratch / o["path"]))
            for o in json.loads((scratch / "outputs.json").read_text())
        )


def reference_session(model: str) -> Any:
    """Only for child processes."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # The graph as written is the reference. Fusions would put onnxruntime's own errors in it.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _main(package: str, model: str) -> None:
    described = json.loads(Path("inputs.json").read_text())
    try:
        feed = {name: tensors.read(tensor) for name, tensor in described.items()}
        if package == _FLOAT64.package:
            from tank.formats.onnx_float64 import run_in_float64

            outputs = run_in_float64(model, feed)
        else:
            outputs = reference_session(model).run(None, feed)
        written = [tensors.write(array, Path(f"{k}.bin")) for k, array in enumerate(outputs)]
    except Exception as error:
        sys.exit(str(error))
    Path("outputs.json").write_text(json.dumps(written))


if __name__ == "__main__":
    _main(*sys.argv[1:])
