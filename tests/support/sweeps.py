"""Sweep modules, and a tiny project that has them."""

from tests.support.projects import HOOKS, IREE, PUBLISH_TO_FOLDER, PYPROJECT, TinyProject

SUITE = """
[suites.sweeps]
kind = "sweeps"
path = "tank/sweeps"
"""
ON_IREE = f"""
[backends.iree]
requires = {IREE}
hooks = "tank/hooks.py"
{SUITE}{PUBLISH_TO_FOLDER}"""
WITHOUT_ENGINE = f"""
[backends.iree]
requires = ["numpy"]
{SUITE}{PUBLISH_TO_FOLDER}"""

# As ttnn does, it has values that exist only where it is installed.
LIBRARY = """
import ctypes, dataclasses, enum, time

class DataType(enum.Enum):
    BFLOAT16 = 2
    FLOAT32 = 4

bfloat16, float32 = DataType.BFLOAT16, DataType.FLOAT32

@dataclasses.dataclass
class Grid:
    x: int
    y: int

def prepare(model):
    return model

def size(shape, dtype):
    if shape == (13,):
        ctypes.string_at(0)
    if shape == (17,):
        time.sleep(600)
    if shape == (19,):
        raise ValueError("19 is not supported")
    total = dtype.value
    for extent in shape:
        total *= extent
    return total + (len(shape) == 4 and dtype is bfloat16)
"""
SIZES = """
import math
import tinylib

TIMEOUT = 2
parameters = {
    "nightly": {"shape": [(2,), (2, 3)], "dtype": [tinylib.bfloat16, tinylib.float32]},
    "faults": {"shape": [(2,), (13,), (3,), (17,), (19,), (1, 2, 3, 4), (5,)],
               "dtype": [tinylib.bfloat16]},
    "ranks": {"shape": [(2,), (2, 3), (1, 2, 3, 4), (2, 2, 2, 2), (4, 3, 2, 1)],
              "dtype": [tinylib.bfloat16, tinylib.float32]},
    "xfail": {"shape": [(2, 2, 2, 2)], "dtype": [tinylib.bfloat16]},
}

def invalidate_vector(vector):
    if vector["shape"] == (2,) and vector["dtype"] == tinylib.float32:
        return True, "too small for float32"
    return False, None

def run(shape, dtype, *, device):
    found, wanted = tinylib.size(shape, dtype), math.prod(shape) * dtype.value
    return [(found == wanted, f"{found} bytes on {device}"), 1500]
"""
BINARY = """
import numpy as np
import onnx.parser

parameters = {"nightly": {"op": ["Add", "Mul"], "shape": [(2, 3)]}}

def build(op, shape):
    tensor = f"float[{','.join(map(str, shape))}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> '
        f"main ({tensor} a, {tensor} b) => ({tensor} y) {{ y = {op}(a, b) }}"
    )
    return model, list(np.random.rand(2, *shape).astype("float32"))
"""


def sweeping_project(root, modules, settings=WITHOUT_ENGINE):
    """`modules` has the files of tank/sweeps."""
    files = {f"tank/sweeps/{name}": text for name, text in modules.items()}
    files |= {"pyproject.toml": PYPROJECT, "src/tinylib/__init__.py": LIBRARY}
    return TinyProject.of(root, {**files, "tank/hooks.py": HOOKS, "shiptank.toml": settings})
