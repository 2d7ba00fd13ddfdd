"""Helps repro.sh. Needs numpy, and ml_dtypes for the types that numpy lacks.

check.py step STAGE SECONDS COMMAND...          runs one stage's command, with a time limit
check.py compare RTOL ATOL DTYPE GOT WANTED     compares an output with the expected one
"""

import contextlib
import importlib
import os
import shlex
import signal
import subprocess
import sys
from typing import Any, NoReturn

import numpy as np

_FATAL = (signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)
_CRASHES = {
    # A tool is a script around a program, and passes its signal on in one of these ways.
    code: number.name
    for number in (*_FATAL, signal.SIGKILL, signal.SIGSEGV)
    for code in (-number, 256 - number, 128 + number)
}


def step(stage: str, seconds: str, *command: str) -> None:
    print("+", shlex.join(command), flush=True)
    try:
        tool = subprocess.Popen(command, start_new_session=True)
    except FileNotFoundError:
        print(f"{command[0]} is not installed. Install requirements.txt, as README.md says.")
        sys.exit(2)
    try:
        code = tool.wait(float(seconds))
    except subprocess.TimeoutExpired:
        end("timeout", stage, f"no answer within {seconds} s")
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(tool.pid, signal.SIGKILL)
    if code in _CRASHES:
        end("crash", stage, f"crashed with {_CRASHES[code]}")
    if code:
        end("fail", stage, f"{command[0]} exited with code {code}")


def compare(rtol: str, atol: str, dtype: str, got_file: str, wanted_file: str) -> None:
    got, wanted = read(got_file, dtype), read(wanted_file, dtype)
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        kinds = [f"{array.dtype}{list(array.shape)}" for array in (got, wanted)]
        end("fail", "compare", f"{got_file} is {kinds[0]}, expected {kinds[1]}")
    if dtype.startswith(("int", "uint", "bool")):
        wrong = got != wanted
    else:
        wide = np.complex128 if dtype.startswith("complex") else np.float64
        got, wanted = got.astype(wide), wanted.astype(wide)
        wrong = ~np.isclose(got, wanted, float(rtol), float(atol), equal_nan=True)
    if wrong.any():
        place = tuple(int(k) for k in np.unravel_index(wrong.argmax(), wrong.shape))
        first = f"the first is {got[place]} at {list(place)}, expected {wanted[place]}"
        end("fail", "compare", f"{got_file}: {wrong.sum()} of {wrong.size} values differ; {first}")


def read(file: str, dtype: str) -> Any:
    """A .bin file has a device's bytes and no shape. It packs the types smaller than a byte."""
    if file.endswith(".npy"):
        return np.load(file, allow_pickle=False)
    raw = np.fromfile(file, np.uint8)
    if dtype in np.sctypeDict:
        return raw.view(dtype)
    if dtype.startswith(("int", "uint", "float4", "float6")):
        return raw
    return raw.view(getattr(importlib.import_module("ml_dtypes"), dtype))


def end(status: str, stage: str, message: str) -> NoReturn:
    print(f"{status} at {stage}: {message}")
    sys.exit(1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["step"]:
        step(*sys.argv[2:])
    elif sys.argv[1:2] == ["compare"]:
        compare(*sys.argv[2:])
    else:
        sys.exit(__doc__)
