"""The canary: a program so simple that, if it fails, the device is at fault."""

import struct

from tank.model.case import Case, Dataset, Program, Tensor, Tolerance
from tank.system.cache import Cache

_PROGRAM = b"""
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %product = arith.mulf %a, %b : tensor<4xf32>
  return %product : tensor<4xf32>
}
"""


def canary(cache: Cache) -> Case:
    def vector(*values: float) -> Tensor:
        return Tensor(
            dtype="float32", shape=(4,), sha256=cache.add_bytes(struct.pack("4f", *values))
        )

    dataset = Dataset(
        inputs=(vector(1, 2, 3, 4), vector(5, 6, 7, 8)), outputs=(vector(5, 12, 21, 32),)
    )
    files = {"canary.mlir": cache.add_bytes(_PROGRAM)}
    program = Program(language="mlir", main="canary.mlir", files=files, datasets=(dataset,))
    return Case(suite="shiptank", name="canary", work=program, tolerance=Tolerance(), timeout=None)
