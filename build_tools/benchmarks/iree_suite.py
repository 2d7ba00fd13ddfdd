"""Holds an `iree-suite` night on onnx_ops against iree-compile and iree-run-module --flagfile.

python -m build_tools.benchmarks.iree_suite CHECKOUT WORK [tools|night]

CHECKOUT is iree-test-suites. Each half keeps its results in WORK, and runs only if they are absent.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from build_tools.benchmarks.iree_tools import toolchain
from tank.model.target import PRESETS

REQUIRES = ["iree-base-compiler[onnx]==3.14.0", "iree-base-runtime==3.14.0"]
FLAGFILE = "run_module_io_flags.txt"
TIMEOUT = 120


def with_tools(case: Path, tools: Path, module: Path) -> tuple[str, str]:
    """How the case ends (pass, compile or run), and what the tool said."""
    compile_ = [tools / "iree-compile", "model.mlir", "-o", module, *PRESETS["cpu"].flags]
    run = [tools / "iree-run-module", f"--module={module}", "--device=local-task"]
    for stage, command in (("compile", compile_), ("run", [*run, f"--flagfile={FLAGFILE}"])):
        # timeout(1) ends the whole group: each tool is a script around a program.
        done = subprocess.run(
            ["timeout", str(TIMEOUT), *command], cwd=case, capture_output=True, check=False
        )
        if done.returncode:
            said = (done.stdout + done.stderr).decode(errors="replace")
            return stage, f"exit {done.returncode}: {' '.join(said.split())[:300]}"
    return "pass", ""


def tools_half(suite: Path, work: Path) -> dict[str, tuple[str, str]]:
    tools = toolchain(work / "tools", REQUIRES)
    cases = sorted(file.parent for file in suite.rglob(FLAGFILE))
    return {case.name: with_tools(case, tools, work / "model.vmfb") for case in cases}


def night_half(suite: Path, work: Path) -> dict[str, tuple[str, str]]:
    project = work / "project"
    project.mkdir(exist_ok=True)
    (project / "shiptank.toml").write_text(
        f"[backends.iree]\nbuild = false\nrequires = {json.dumps(REQUIRES)}\n"
        f'[suites.ops]\nkind = "iree-suite"\npath = {json.dumps(str(suite))}\n'
        f"timeout = {TIMEOUT}\n"
    )
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init"], ["add", "shiptank.toml"], ["commit", "--allow-empty", "-mSuite"]):
        subprocess.run(["git", *identity, *arguments], cwd=project, capture_output=True, check=True)
    night = [sys.executable, "-m", "shiptank", "nightly", "--no-publish", "--json", "--jobs=1"]
    done = subprocess.run(night, cwd=project, stdout=subprocess.PIPE, check=False)
    endings = {}
    for result in json.loads(done.stdout)["results"]:
        ending = result.get("stage") or result["status"]
        # iree-run-module both runs and compares.
        endings[result["case"]] = ("run" if ending == "compare" else ending, result.get("message"))
    if not endings:
        sys.exit("The night gave no results.")
    return endings


def main(checkout: str, folder: str, only: str = "") -> None:
    suite, work = Path(checkout, "onnx_ops").resolve(), Path(folder).resolve()
    work.mkdir(parents=True, exist_ok=True)
    halves = {"tools": tools_half, "night": night_half}
    for name, half in halves.items():
        if only in ("", name) and not (work / f"{name}.json").exists():
            (work / f"{name}.json").write_text(json.dumps(half(suite, work)))
    if only:
        return
    theirs, ours = (json.loads((work / f"{name}.json").read_text()) for name in halves)
    for name, endings in zip(halves, (theirs, ours), strict=True):
        print(name, dict(Counter(ending for ending, _ in endings.values())))
    differing = [case for case in theirs if ours.get(case, [None])[0] != theirs[case][0]]
    for case in differing:
        print(f"{case}\n  tools: {theirs[case]}\n  night: {ours.get(case)}")
    print(f"{len(differing)} of {len(theirs)} cases end otherwise than with IREE's tools")


if __name__ == "__main__":
    main(*sys.argv[1:])
