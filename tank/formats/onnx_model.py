"""What an ONNX file declares: its inputs, its outputs, and the files that hold its weights."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from tank.system.archives import stays_inside
from tank.system.errors import InputError

_SMALL = 4096  # Bytes. A field no longer than this is kept without a look inside.
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.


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
    """Raises InputError if the file, which its user knows as `name`, is not an ONNX model."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        with path.open("rb") as file:
            outline = _without_weights(file, path.stat().st_size, onnx.ModelProto.DESCRIPTOR)
        model = onnx.ModelProto.FromString(outline)
    except (DecodeError, ValueError, RecursionError) as error:
        raise _corrupt(path, name, "it does not parse") from error
    graph = model.graph
    if not graph.output:
        raise _corrupt(path, name, "it has no graph with outputs")

    def port(value: onnx.ValueInfoProto) -> Port:
        if not (tensor := value.type.tensor_type).elem_type:
            return Port(value.name, None, None)
        if tensor.elem_type not in onnx.helper.get_all_tensor_dtypes():
            raise InputError(
                f'{name}: "{value.name}" has the element type {tensor.elem_type}, which onnx '
                f"{onnx.__version__} does not know. Upgrade onnx, or save the model again."
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        sizes = map(_dimension, tensor.shape.dim)
        return Port(value.name, dtype, tuple(sizes) if tensor.HasField("shape") else None)

    weights = {tensor.name for tensor in graph.initializer}
    external = {
        PurePosixPath(entry.value).as_posix()
        for holder in (graph, *model.functions)
        for tensor in _tensors(holder)
        for entry in tensor.external_data
        if entry.key == "location"
    }
    for file_name in external:
        if not stays_inside(file_name):
            raise InputError(
                f'{name} keeps its weights in "{file_name}", outside its folder. Save it again.'
            )
    inputs = tuple(port(value) for value in graph.input if value.name not in weights)
    return Signature(inputs, len(graph.output), tuple(sorted(external)))


def _dimension(size: Any) -> int | str:
    if size.HasField("dim_value") and size.dim_value >= 0:
        return int(size.dim_value)
    return size.dim_param or "?"


def _tensors(holder: Any) -> Iterator[Any]:
    """Those of a graph or a function, and of the graphs within it."""
    yield from getattr(holder, "initializer", ())
    for sparse in getattr(holder, "sparse_initializer", ()):
        yield from (sparse.values, sparse.indices)
    for node in holder.node:
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
            if attribute.g.node or attribute.graphs:
                for graph in (attribute.g, *attribute.graphs):
                    yield from _tensors(graph)


def _without_weights(file: IO[bytes], end: int, message: Any) -> bytes:
    """The message that runs to `end`, less its long values. Protobuf would load them all."""
    kept = bytearray()
    while file.tell() < end:
        tag = _read_varint(file)
        number, wire_type = tag >> 3, tag & 7
        if not number or wire_type not in (0, _LENGTH_DELIMITED, *_FIXED_SIZES):
            raise ValueError("no such field")
        if wire_type != _LENGTH_DELIMITED:
            value = file.read(_FIXED_SIZES[wire_type]) if wire_type else _varint(_read_varint(file))
            kept += _varint(tag) + value
            continue
        size, field = _read_varint(file), message.fields_by_number.get(number)
        if file.tell() + size > end:
            raise ValueError("cut short")
        if size <= _SMALL:
            value = file.read(size)
        elif field and field.message_type:
            value = _without_weights(file, file.tell() + size, field.message_type)
        else:
            file.seek(size, io.SEEK_CUR)
            continue
        kept += _varint(tag) + _varint(len(value)) + value
    return bytes(kept)


def _read_varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise ValueError("cut short")


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _corrupt(path: Path, name: str, cause: str) -> InputError:
    with path.open("rb") as file:
        pointer = file.read(24) == b"version https://git-lfs."
    remedy = "It is a Git LFS pointer: run `git lfs pull`." if pointer else "Get it again."
    return InputError(f"{name} is not a valid ONNX model: {cause}. {remedy}")
