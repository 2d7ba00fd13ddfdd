"""Gives a new environment its bytecode, which uv does not write.

Otherwise every worker would compile numpy, onnx and IREE's modules for itself, each night.
"""

import os
import shutil
from pathlib import Path

from tank.environments.venv import Environment
from tank.system import processes

_ENGINE_MODULES = (
    "numpy",
    "ml_dtypes",
    "onnx.shape_inference",
    "iree.compiler.api",
    "iree.compiler.extras.onnx_importer",
    "iree.runtime",
    "shortfin",
    "onnxruntime",
)
_IMPORT = """
import contextlib, importlib, os, sys
for name in sys.argv[1:]:
    with contextlib.suppress(Exception):
        importlib.import_module(name)
os._exit(0)
"""
_TIMEOUT = 120


def inherit_bytecode(new: Environment, old: Environment) -> None:
    """Takes over what `old` compiled from files that `new` has with the same bytes."""
    theirs, ours = old.site_packages, new.site_packages
    for compiled in theirs.rglob("__pycache__/*.pyc"):
        inner = compiled.relative_to(theirs)
        source = inner.parent.parent / f"{compiled.name.partition('.')[0]}.py"
        if _same(theirs / source, ours / source):
            (ours / inner).parent.mkdir(exist_ok=True)
            shutil.copyfile(compiled, ours / inner)
            # Python trusts bytecode that names its source's size and time.
            stamp = (theirs / source).stat().st_mtime_ns
            os.utime(ours / source, ns=(stamp, stamp))


def compile_engine_modules(environment: Environment) -> None:
    """Only those that a worker imports: compiling all of sympy would cost more than it saves."""
    command: processes.Command = [environment.python, "-I", "-c", _IMPORT, *_ENGINE_MODULES]
    processes.run(command, cwd=environment.folder, timeout=_TIMEOUT)


def _same(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and one.read_bytes() == other.read_bytes()
