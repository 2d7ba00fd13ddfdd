"""The starter's night and a local `validate`, in this checkout against an earlier commit.

python -m build_tools.benchmarks.night_speed [--against COMMIT] [--rounds 3]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from tank.environments.pip_settings import uv_variables

ROOT = Path(__file__).parents[2]
_AUTHOR = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")


def run(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> str:
    variables = {**os.environ, **uv_variables(os.environ), **(env or {})}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


@dataclass(frozen=True)
class Side:
    """One commit of shiptank, installed, with its own starter and its own empty caches."""

    folder: Path

    @property
    def starter(self) -> Path:
        return self.folder / "starter"

    def install(self, commit: str) -> None:
        source, python = self.folder / "source", self.folder / "env/bin/python"
        run("git", "clone", "--quiet", ROOT, source)
        run("git", "checkout", "--quiet", commit, cwd=source)
        run(find_uv_bin(), "venv", f"--python={sys.executable}", self.folder / "env")
        run(find_uv_bin(), "pip", "install", "--compile-bytecode", f"--python={python}", source)
        run(python.with_name("shiptank"), "init", "--starter", self.starter)

    def timed(self, *arguments: str | Path) -> tuple[float, dict[str, Any]]:
        names = ("SHIPTANK_CACHE_DIR", "UV_CACHE_DIR", "HF_HOME")
        caches = {name: str(self.folder / name) for name in names}
        command = self.folder / "env/bin/shiptank"
        started = time.monotonic()
        output = run(command, *arguments, "--json", cwd=self.starter, env=caches)
        return time.monotonic() - started, json.loads(output)

    def edit(self) -> None:
        with (self.starter / "src/shiptank_starter/__init__.py").open("a") as file:
            file.write(f"# {time.time()}\n")
        run("git", *_AUTHOR, "commit", "--quiet", "--all", "--message=Edit", cwd=self.starter)

    def night(self) -> tuple[float, dict[str, Any]]:
        self.edit()
        return self.timed("nightly")

    def local_validate(self) -> tuple[float, dict[str, Any]]:
        self.edit()
        with tempfile.TemporaryDirectory() as folder:
            run("git", "clone", "--quiet", self.starter, folder)
            run(find_uv_bin(), "build", "--wheel", cwd=Path(folder))
            return self.timed("validate", *Path(folder).glob("dist/*.whl"), "--backend=iree")


def compare(title: str, sides: list[Side], measure: Any, rounds: int) -> None:
    """The sides take turns, and each gets its median."""
    rows = [[measure(side) for side in sides] for _ in range(rounds)]
    old, new = (statistics.median(row[k][0] for row in rows) for k in (0, 1))
    print(f"{title}: {old:.1f} s, and now {new:.1f} s: {old / new:.2f} times as fast")
    print("  rounds:", [[round(seconds, 1) for seconds, _ in row] for row in rows])
    for _, answer in rows[-1]:
        steps = {name: round(taken, 1) for name, taken in answer["timings"].items() if taken > 0.2}
        print(f"  {len(answer['results'])} results, {len(answer['checks'])} checks; {steps}")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="31ddfc8", metavar="COMMIT")
    parser.add_argument("--rounds", type=int, default=3, help="Of all but the cold night.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sides = [Side(Path(folder, name)) for name in ("old", "new")]
        for side, commit in zip(sides, (arguments.against, "HEAD"), strict=True):
            side.install(commit)
        compare("Cold night", sides, Side.night, 1)
        compare("Warm night", sides, Side.night, arguments.rounds)
        compare("Local validate", sides, Side.local_validate, arguments.rounds)


if __name__ == "__main__":
    main()
