"""Packages with entry points, built and installed as their authors would."""

import sys
import textwrap

from tank.environments.uv import run_uv


def install_plugin(folder, files):
    """Returns the variables with which shiptank finds the package, and no other test does."""
    for name, text in files.items():
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "source" / name).write_text(textwrap.dedent(text))
    site = folder / "site"
    done = run_uv(
        "pip", "install", "--python", sys.executable, "--target", site, "./source", cwd=folder
    )
    assert done.ok, done.output
    return {"PYTHONPATH": str(site)}
