"""Runs all the starter's sweeps with and without `batch`, and compares each case's verdict.

python -m build_tools.benchmarks.batch_agreement [--batch 30] [--suite nightly]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from tank.system.files import remove
from tests.support.command import SHIPTANK
from tests.support.projects import TinyProject

Results = list[dict[str, Any]]  # As in `validate --json`.


def disagreements(alone: Results, batched: Results) -> list[str]:
    """The cases whose status or stage differ, or whose failures have different messages."""

    def verdicts(results: Results) -> dict[str, tuple[str, ...]]:
        found = {}
        for result in results:
            message = "" if result["status"] == "pass" else result["message"]
            found[f"{result['lane']} {result['case']}"] = result["status"], result["stage"], message
        return found

    ours, theirs = verdicts(alone), verdicts(batched)
    return [
        f"{case}: alone {ours.get(case)}, batched {theirs.get(case)}"
        for case in sorted(ours.keys() | theirs.keys())
        if ours.get(case) != theirs.get(case)
    ]


def validate(project: TinyProject, settings: str) -> tuple[Results, float]:
    """The results, and the seconds that their compiles took."""
    project.commit({"shiptank.toml": settings})
    project.shiptank("build")
    command = [SHIPTANK, "validate", "--suite=sweeps", "--no-cache", "--json"]
    done = subprocess.run(command, cwd=project.root, stdout=subprocess.PIPE, check=False)
    results = json.loads(done.stdout)["results"]
    return results, sum(result["times"].get("compile", 0) for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=30)
    parser.add_argument("--suite", default="nightly", help="Of each sweep module.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        project = TinyProject(Path(folder))
        project.shiptank("init", "--starter")
        # Known failures are never batched, and a failure that a batch hides is what to look for.
        remove(project.root / "tank/known_failures")
        starter = re.sub(r"(?m)^batch = .*\n", "", project.read("shiptank.toml"))
        suites = f'suites = ["{arguments.suite}"]'
        alone, slow = validate(project, starter.replace('suites = ["smoke"]', suites))
        with_batch = f"batch = {arguments.batch}\n{suites}"
        batched, fast = validate(project, starter.replace('suites = ["smoke"]', with_batch))
    differing = disagreements(alone, batched)
    print(dict(Counter((r["lane"], r["status"], r["stage"]) for r in alone)))
    print(f"{sum(bool(r['batch']) for r in batched)} of {len(batched)} results are from batches")
    print(f"their own compiles and shares of batches: {fast:.0f} s, against {slow:.0f} s")
    print(f"{len(differing)} verdicts differ", *differing, sep="\n")
    sys.exit(1 if differing or not any(result["batch"] for result in batched) else 0)


if __name__ == "__main__":
    main()
