"""The page's three new files, in a copy of shiptank with nothing else changed."""

import json
import shutil
import subprocess
import sys

from tests.support.manual import CHECKOUT, blocks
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


def test_a_source_an_engine_and_a_destination_are_each_one_new_file(tmp_path):
    for package in ("release", "tank"):
        shutil.copytree(CHECKOUT / package, tmp_path / package)
    for example in blocks(CHECKOUT / "docs/explanation/architecture.md", "python"):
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
