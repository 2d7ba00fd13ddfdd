"""Expected outputs from onnxruntime, in a process of its own: it can crash, and holds memory."""

import contextlib
import json
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from tank.formats import arrays
from tank.model.case import Tensor
from tank.system import processes
from tank.system.cache import Cache
from tank.system.disks import raise_if_disk_full
from tank.system.documents import Document
from tank.system.errors import InputError
from tank.system.files import link_or_copy, sha256_json
from tank.system.text import tail
from tank.worker import tensors

_TIMEOUT = 3600


class _Outputs(Document):
    tensors: tuple[Tensor, ...]


def reference_outputs(
    main: str, files: Mapping[str, str], inputs: Mapping[str, Tensor], shown: str, cache: Cache
) -> tuple[Tensor, ...]:
    """Remembered apart from the case, since --cleanup drops a model and keeps its outputs."""
    feed = {name: tensor.digest() for name, tensor in inputs.items()}
    key = sha256_json([metadata.version("onnxruntime"), main, dict(files), feed])
    cached = cache.root / "references" / f"{key}.json"
    with contextlib.suppress(FileNotFoundError, InputError):
        outputs = _Outputs.read(cached).tensors
        if all(cache.has(tensor.sha256) for tensor in outputs):
            return outputs
    outputs = _computed(main, files, inputs, shown, cache)
    _Outputs(tensors=outputs).write(cached)
    return outputs


def _computed(
    main: str, files: Mapping[str, str], inputs: Mapping[str, Tensor], shown: str, cache: Cache
) -> tuple[Tensor, ...]:
    with cache.scratch() as scratch:
        for name, sha256 in files.items():
            link_or_copy(cache.blob(sha256), scratch / "model" / name)
        feed = {name: arrays.described(tensor, cache) for name, tensor in inputs.items()}
        (scratch / "inputs.json").write_text(json.dumps(feed))
        command = processes.own_module(__name__, scratch / "model" / main)
        finished = processes.run(command, cwd=scratch, timeout=_TIMEOUT)
        if not finished.ok:
            raise_if_disk_full(f"{shown}: onnxruntime failed", finished.output, scratch)
            raise InputError(
                f"{shown}: onnxruntime {finished.ending}:\n{tail(finished.output, 3)}\n"
                "Check the inputs' shapes and ranges, or give the expected `outputs` as files."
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


def _main(model: str) -> None:
    feed = json.loads(Path("inputs.json").read_text())
    try:
        session = reference_session(model)
        outputs = session.run(None, {name: tensors.read(tensor) for name, tensor in feed.items()})
        written = [tensors.write(array, Path(f"{k}.bin")) for k, array in enumerate(outputs)]
    except Exception as error:
        sys.exit(str(error))
    Path("outputs.json").write_text(json.dumps(written))


if __name__ == "__main__":
    _main(sys.argv[1])
