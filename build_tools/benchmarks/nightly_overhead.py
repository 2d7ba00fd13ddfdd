"""Times `--help`, and the starter's nightly by step, with an empty cache and again with it warm.

Overhead is all but building, installing and the engines' calls. The project's checks are mostly
installing, and the rest is the project's own time, so they count with building.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from tank.system import machine

SHIPTANK = Path(sys.executable).with_name("shiptank")


def timed(*command: str | Path, env: dict[str, str] | None = None) -> tuple[float, str]:
    started = time.monotonic()
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    return time.monotonic() - started, done.stdout


def by_step(seconds: float, night: dict[str, Any]) -> dict[str, float]:
    steps: Counter[str] = Counter()
    for step, taken in night["timings"].items():
        ours = "audit" if "wheel audit" in step else step.split()[0]
        steps[ours] += taken
    engines = sum(
        r["times"].get(s, 0) for r in night["results"] for s in ("import", "compile", "run")
    )
    engines /= machine.cores()
    theirs = steps["build"] + steps["check"] + engines
    return {
        **steps,
        "of validate: engines": engines,
        "total": seconds,
        "overhead": seconds - theirs,
    }


def main() -> None:
    helps = [timed(SHIPTANK, "--help")[0] for _ in range(20)]
    bare = [timed(sys.executable, "-c", "")[0] for _ in range(20)]
    print(
        f"--help: {statistics.median(helps):.3f} s; Python alone: {statistics.median(bare):.3f} s"
    )
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            name: f"{folder}/{name}" for name in ("SHIPTANK_CACHE_DIR", "UV_CACHE_DIR", "HF_HOME")
        }
        timed(SHIPTANK, "init", "--starter", f"{folder}/starter")
        nightly = (SHIPTANK, "-C", f"{folder}/starter", "nightly", "--even-if-unchanged", "--json")
        nights = [timed(*nightly, env=os.environ | caches) for _ in ("cold", "warm")]
    cold, warm = (by_step(seconds, json.loads(output)) for seconds, output in nights)
    print(f"{'seconds':<22}{'cold':>7}{'warm':>7}")
    for step in cold:
        print(f"{step:<22}{cold[step]:7.1f}{warm.get(step, 0):7.1f}")
    print(f"overhead, cold: {cold['overhead'] / cold['total']:.0%}")


if __name__ == "__main__":
    main()
