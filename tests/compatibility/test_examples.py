"""A release's documented examples, in a copy of shiptank with nothing else changed."""

import json
import shutil
import subprocess
import sys
import tomllib

from tests.support.manual import CHECKOUT
from tests.support.projects import HOOKS, IREE, TinyProject, write_case

SETTINGS = f"""
[backends.iree]
engine = "iree-twice"
requires = {IREE}
hooks = "hooks.py"

[suites.mine]
kind = "onnx-files"
path = "add"

[[publish]]
wheelhouse = "wheels"
"""


def test_a_source_an_engine_and_a_destination_are_each_one_new_file(release, tmp_path):
    build = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    for package in build["targets"]["wheel"]["packages"]:
        shutil.copytree(CHECKOUT / package, tmp_path / package)
    for path in (release / "examples").iterdir():
        example = path.read_text()
        with (tmp_path / example.splitlines()[0].removeprefix("# ")).open("x") as file:
            file.write(example)
    project = TinyProject.plain(tmp_path / "project", SETTINGS)
    write_case(project.root / "add")
    project.commit({"hooks.py": HOOKS})
    (project.root / "wheels").mkdir()

    command = [sys.executable, "-c", "from release.cli.main import main; main()"]
    said = subprocess.check_output([*command, "-C", "project", "nightly", "--json"], cwd=tmp_path)

    night = json.loads(said)
    assert [(result["case"], result["status"]) for result in night["results"]] == [
        ("model", "pass")
    ]
    assert [path.suffix for path in (project.root / "wheels").iterdir()] == [".whl"]
