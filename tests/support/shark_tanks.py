"""Tanks written the way SHARK's own generator writes them."""

import hashlib

import numpy as np

DOUBLE = """
func.func @forward(%x: tensor<1x3xf32> {my.note = "(b"}) -> (tensor<1x3xf32>) {
  %y = arith.addf %x, %x : tensor<1x3xf32>
  return %y : tensor<1x3xf32>
}
"""
X = np.float32([[1, 2, 3]])


def row(name, xfail="False,False,False", dialect="linalg"):
    return f'{name},{dialect},torch,1e-2,1e-3,default,None,{xfail},"it drifts",""\n'


def write_shark_model(tank, name, golden=2 * X, mlir=DOUBLE, batch=""):
    folder, program = tank / f"{name}_torch{batch}", mlir.encode("latin-1")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}_torch.mlir").write_bytes(program)
    np.savez(folder / "inputs.npz", X)
    np.savez(folder / "golden_out.npz", *golden)
    np.save(folder / "function_name.npy", np.array("forward"))
    np.save(folder / "hash.npy", np.array(hashlib.blake2b(program).hexdigest()))
    return folder
