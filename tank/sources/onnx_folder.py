"""The layout of ONNX's own test data: model.onnx, and test_data_set_N/{input,output}_K.pb."""

import re
from collections.abc import Mapping
from pathlib import Path

from tank.formats.onnx_model import read_signature
from tank.model.case import Dataset, Program, Tensor
from tank.system.cache import Cache
from tank.system.errors import InputError

MODELS = ("model.onnx", "model.mlir")
TENSOR_FILE = re.compile(r"test_data_set_(\d+)/(input|output)_(\d+)\.(?:pb|npy)")


def program_of(files: Mapping[str, str], shown: str, cache: Cache) -> Program:
    """`files` has a folder's files by relative path and digest; `shown` is its name for errors."""
    main = next((name for name in MODELS if name in files), None)
    if main is None:
        raise InputError(f"{shown} has no model.onnx. Add it, or remove the folder.")
    paths = {name: cache.blob(sha256) for name, sha256 in files.items()}
    if main == "model.mlir":
        datasets = datasets_of(paths, shown, cache, inputs=0, outputs=1)
        return Program(language="mlir", main=main, files={main: files[main]}, datasets=datasets)
    signature = read_signature(cache.blob(files[main]), f"{shown}/{main}")
    needed = signature.external_files
    for name in needed:
        if name not in files:
            raise InputError(f"{shown}/{main} keeps its weights in {name}, which is not there.")
    return Program(
        language="onnx",
        main=main,
        files={name: files[name] for name in (main, *needed)},
        datasets=datasets_of(paths, shown, cache, len(signature.inputs), signature.output_count),
    )


def datasets_of(
    paths: Mapping[str, Path], shown: str, cache: Cache, inputs: int, outputs: int
) -> tuple[Dataset, ...]:
    """Each must hold at least so many `inputs` and `outputs`, numbered without a gap."""
    from tank.formats import arrays

    sets: dict[int, dict[str, dict[int, Tensor]]] = {}
    for name, path in paths.items():
        if found := TENSOR_FILE.fullmatch(name):
            held = [*arrays.read_arrays(path, f"{shown}/{name}").values()]
            if len(held) != 1:
                raise InputError(f"{shown}/{name} holds {len(held)} arrays. Save one to a file.")
            sides = sets.setdefault(int(found[1]), {"input": {}, "output": {}})
            sides[found[2]][int(found[3])] = arrays.store(held[0], cache)
    if not sets:
        raise InputError(f"{shown} has no test_data_set_0/output_0.pb. Add its expected outputs.")

    def in_order(number: int, side: str, least: int) -> tuple[Tensor, ...]:
        tensors = sets[number][side]
        for k in range(max(least, len(tensors))):
            if k not in tensors:
                raise InputError(f"{shown}/test_data_set_{number} has no {side}_{k}.pb. Add it.")
        return tuple(tensors[k] for k in sorted(tensors))

    return tuple(
        Dataset(
            inputs=in_order(number, "input", inputs), outputs=in_order(number, "output", outputs)
        )
        for number in sorted(sets)
    )
