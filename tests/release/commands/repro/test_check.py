import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from release.commands.repro import check
from release.commands.repro.reproducer import Reproducer, Sample
from tank.model.case import Tolerance
from tank.model.target import Timeouts
from tank.system.files import write_atomic

ODD = "a b'\"; touch gotcha; $(touch gotcha)\n`touch gotcha`"


def test_names_reach_the_tools_as_text_and_secrets_do_not(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    write_atomic(tmp_path / "case" / f"{ODD}.mlir", "")
    for tool in ("iree-compile", "iree-run-module"):
        write_atomic(tmp_path / "bin" / tool, '#!/bin/sh\nprintf "%s\\0" "$@" >> given\n')
        (tmp_path / "bin" / tool).chmod(0o755)
    flags, samples = (f"--x={ODD}", "--y=hunter2hunter2"), (Sample((), ()),)
    program, folder = tmp_path / "case" / f"{ODD}.mlir", tmp_path / ODD
    Reproducer(program, False, flags, {}, "cpu", ODD, samples, Tolerance(), Timeouts()).write(
        folder
    )
    path = f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:/usr/bin:/bin"
    subprocess.run([folder / "repro.sh"], cwd=tmp_path, env={"PATH": path}, check=True)
    given = set((folder / "given").read_text().split("\0"))
    assert {f"program/{ODD}.mlir", f"--x={ODD}", "--y=***", f"--function={ODD}"} <= given
    assert not [*tmp_path.rglob("gotcha")]


@pytest.mark.parametrize(
    ("tool", "printed"),
    [
        ("exit 1", "fail at compile: sh exited with code 1"),
        ("kill -KILL $$", "crash at compile: crashed with SIGKILL"),
        ("exit 245", "crash at compile: crashed with SIGSEGV"),  # As IREE's wrappers pass it on.
        ("sleep 60", "timeout at compile: no answer within 0.5 s"),
    ],
)
def test_step_tells_how_a_tool_ended(tool, printed, capsys):
    with pytest.raises(SystemExit, match="1"):
        check.step("compile", "0.5" if "sleep" in tool else "60", "sh", "-c", tool)
    assert capsys.readouterr().out.splitlines()[-1] == printed


def test_missing_tool_is_not_taken_for_the_failure(capsys):
    with pytest.raises(SystemExit, match="2"):
        check.step("compile", "1", "no-such-iree-tool")
    assert "requirements.txt" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("wanted", "close", "wrong"),
    [
        (np.float32([1, np.nan]), np.float32([1.0005, np.nan]), np.float32([1, 0])),
        (np.float32([1, 1]), np.float32([1, 1]), np.float32([[1, 1]])),
        (np.int64([10**6]), np.int64([10**6]), np.int64([10**6 + 1])),
        tuple(np.array([n], ml_dtypes.bfloat16) for n in (0, 1e-5, 1)),
    ],
)
def test_compare_allows_what_the_gate_allows(wanted, close, wrong, tmp_path):
    def compare(got):
        files = [tmp_path / f"{n}.{'bin' if got.itemsize == 2 else 'npy'}" for n in range(2)]
        for array, file in zip((got, wanted), files, strict=True):
            array.tofile(file) if file.suffix == ".bin" else np.save(file, array)
        check.compare("1e-3", "1e-4", wanted.dtype.name, *map(str, files))

    compare(close)
    with pytest.raises(SystemExit, match="1"):
        compare(wrong)
