"""The starter, run by a shiptank that was installed from a wheel, away from this checkout."""

import json
import subprocess
import sys
from pathlib import Path

from tank.environments.origins import Places
from tank.environments.pythons import find_python
from tank.environments.venv import Environment
from tests.support.command import shiptank

CHECKOUT = Path(__file__).parents[3]
USE_IT = """
import onnx, shiptank_starter, shortfin
old = '<ir_version: 6, opset_import: ["" : 11]> g (float[1] x) => (float[1] y) { y = Relu(x) }'
print(shiptank_starter.prepare_model(onnx.parser.parse_model(old)).opset_import[0].version)
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_starter_passes_on_both_backends_and_pip_installs_it(tmp_path):
    tool = Environment.create(tmp_path / "tool", find_python())
    locked = (CHECKOUT / "build_tools/locks/shiptank.txt").read_text().splitlines()
    tool.install([str(CHECKOUT), *locked], Places())
    command = tool.folder / "bin/shiptank"

    run(command, "init", "--starter", "starter", cwd=tmp_path)
    night = json.loads(run(command, "-C", "starter", "nightly", "--json", cwd=tmp_path))

    assert night["published"] == ["published"]
    assert night["counts"] == {
        "iree/cpu": {"passed": 32, "known failure": 2},
        "shark/cpu": {"passed": 29, "known failure": 5},
    }
    assert run("git", "status", "--porcelain", cwd=tmp_path / "starter") == ""

    user = Environment.create(tmp_path / "user", find_python())
    index = (tmp_path / "starter/published/simple/nightly/shark").as_uri()
    pip = (sys.executable, "-m", "pip", "--python", user.python, "install", "--no-compile")
    run(*pip, "--extra-index-url", index, "shiptank-starter", cwd=tmp_path)
    assert run(user.python, "-c", USE_IT, cwd=tmp_path).strip() == "17"


def test_the_starter_is_never_written_over_other_files(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")

    assert "is not empty" in shiptank("init", "--starter", cwd=tmp_path, expect=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
