"""What an ONNX file declares: its inputs, its outputs, and the files that hold its weights."""

from dataclasses import dataclass
from pathlib import Path

from tank.system.errors import InputError


@dataclass(frozen=True)
class Port:
    name: str
    dtype: str | None  # None if it is not a tensor.
    shape: tuple[int | str, ...] | None  # A dynamic dimension has its name, or "?".


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    output_count: int
    external_files: tuple[str, ...]


def read_signature(path: Path, name: str) -> Signature:
    """Raises InputError if the file, which its user knows as `name`, is no ONNX model."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except DecodeError as error:
        raise _corrupt(path, name, "it does not parse") from error
    if not graph.output:
        raise _corrupt(path, name, "it has no graph with outputs")

    def port(value: onnx.ValueInfoProto) -> Port:
        if not (tensor := value.type.tensor_type).elem_type:
            return Port(value.name, None, None)
        sizes = (
            size.dim_value if size.HasField("dim_value") else size.dim_param or "?"
            for size in tensor.shape.dim
        )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        return Port(value.name, dtype, tuple(sizes) if tensor.HasField("shape") else None)

    weights = {tensor.name for tensor in graph.initializer}
    constants = (attribute.t for node in graph.node for attribute in node.attribute)
    external = {
        entry.value
        for tensor in (*graph.initializer, *constants)
        for entry in tensor.external_data
        if entry.key == "location"
    }
    inputs = tuple(port(value) for value in graph.input if value.name not in weights)
    return Signature(inputs, len(graph.output), tuple(sorted(external)))


def _corrupt(path: Path, name: str, cause: str) -> InputError:
    with path.open("rb") as file:
        pointer = file.read(24) == b"version https://git-lfs."
    remedy = "It is a Git LFS pointer: run `git lfs pull`." if pointer else "Get it again."
    return InputError(f"{name} is not a valid ONNX model: {cause}. {remedy}")
