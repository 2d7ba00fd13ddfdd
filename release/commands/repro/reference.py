"""Every tensor of a model, as the reference computes it in a process of its own."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from release.commands.repro.graph import Graph
from tank.formats.onnx_model import read_signature
from tank.model.case import Tolerance
from tank.model.outputs import difference
from tank.sources.reference import reference_session
from tank.system import processes
from tank.system.cache import Cache
from tank.system.errors import FailedError
from tank.system.files import link_or_copy, write_atomic
from tank.worker import tensors
from tank.worker.tensors import Array

_TIMEOUT = 3600


@dataclass(frozen=True)
class ReferenceTensors:
    file: Path
    graph: Graph
    values: Mapping[str, Array]  # The inputs too. A sequence or a string is left out.
    tolerance: Tolerance

    @staticmethod
    def of(
        file: Path, inputs: Sequence[Array], within: Tolerance, cache: Cache
    ) -> "ReferenceTensors":
        """Raises FailedError if the model does not run."""
        with cache.scratch() as scratch:
            feed = [tensors.write(array, scratch / f"in-{k}") for k, array in enumerate(inputs)]
            (scratch / "inputs.json").write_text(json.dumps(feed))
            command = processes.own_module(__name__, file)
            done = processes.run(command, cwd=scratch, timeout=_TIMEOUT)
            if not done.ok:
                raise FailedError(done.output.strip().rpartition("\n")[2] or f"it {done.ending}")
            written = json.loads((scratch / "values.json").read_text())
            values = {name: tensors.read(tensor) for name, tensor in written.items()}
        return ReferenceTensors(file, Graph.read(file), values, within)

    @property
    def outputs(self) -> list[Array]:
        return [self.values[name] for name in self.graph.outputs if name in self.values]

    def within(self, tensor: str) -> Tolerance:
        """The case's tolerance was chosen for its outputs. An inner tensor may be far larger."""
        value = self.values[tensor]
        if tensor in self.graph.outputs:
            return self.tolerance.for_output(self.graph.outputs.index(tensor)).with_(outputs={})
        tolerance = self.tolerance.with_(outputs={})
        if "float" not in tensors.name_of(value):
            return tolerance
        sizes = np.abs(value.reshape(-1)[:: 1 + value.size // 4096].astype(np.float64))
        finite = sizes[np.isfinite(sizes)]
        typical = float(np.median(finite)) if finite.size else 0
        return tolerance.with_(atol=max(tolerance.atol, tolerance.rtol * typical))

    def divergence(self, tensor: str, actual: Array) -> str | None:
        return difference([actual], [self.values[tensor]], self.within(tensor))


def _with_onnxruntime(file: Path, graph: Graph, feed: dict[str, Array]) -> dict[str, Any]:
    model = graph.model
    shown = Path("shown/model.onnx")
    inner = [name for name in graph.producer if name not in graph.outputs]
    for name in inner:
        model.graph.output.add().name = name
    write_atomic(shown, model.SerializeToString())
    for name in read_signature(shown, file.name).external_files:
        link_or_copy(file.parent / name, shown.parent / name)
    session = reference_session(str(shown))
    names = [value.name for value in model.graph.output]
    return dict(zip(names, session.run(names, feed), strict=True))


def _with_onnx(file: Path, feed: dict[str, Array]) -> dict[str, Any]:
    """Far slower, but it knows the newest operators and types, which onnxruntime refuses."""
    import onnx
    from onnx.reference import ReferenceEvaluator

    found: Any = ReferenceEvaluator(onnx.load(file, "protobuf")).run(None, feed, intermediate=True)
    return dict(found)


def _computed(file: Path, inputs: Sequence[Array]) -> dict[str, Any]:
    graph = Graph.read(file)
    if len(inputs) != len(graph.inputs):
        raise ValueError(f"it takes {len(graph.inputs)} inputs, and the case has {len(inputs)}")
    feed = dict(zip(graph.inputs, inputs, strict=True))
    try:
        found = _with_onnxruntime(file, graph, feed)
    except Exception as refusal:
        try:
            found = _with_onnx(file, feed)
        except Exception:
            raise refusal from None
    return {**feed, **{name: found[name] for name in found if name in graph.producer}}


def _main(file: Path) -> None:
    inputs = [tensors.read(tensor) for tensor in json.loads(Path("inputs.json").read_text())]
    try:
        values = _computed(file, inputs)
    except Exception as error:
        sys.exit(" ".join(str(error).split()))
    written = {
        name: tensors.write(value, Path(f"{k}.bin").absolute())
        for k, (name, value) in enumerate(values.items())
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OUS"
    }
    Path("values.json").write_text(json.dumps(written))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
