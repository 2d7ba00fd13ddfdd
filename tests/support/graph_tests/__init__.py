"""Builds graph_tests.cpp against the GoogleTest that build_tools/install_test_servers.sh put in."""

import os
import shutil
import subprocess
from pathlib import Path

import filelock
import pytest

from tests.support.servers import installed


def graph_tests():
    """The binary, built once for the whole test run."""
    gtest, compiler = installed("gtest"), shutil.which(os.environ.get("CXX", "c++"))
    if compiler is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no C++ compiler.")
    binary = Path(os.environ["SHIPTANK_CACHE_DIR"]).with_name("graph_tests")
    with filelock.FileLock(binary.with_suffix(".lock")):
        if not binary.exists():
            source, library = Path(__file__).with_name("graph_tests.cpp"), gtest / "lib"
            found = [f"-I{gtest / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lgtest"]
            subprocess.run([compiler, "-std=c++17", source, *found, "-o", binary], check=True)
    return binary
