"""The tank against three processes a case, on the same conformance cases, in one run.

python -m build_tools.benchmarks.tank_speed [--cases 100] [--cache DIR]
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from build_tools.benchmarks.iree_tools import ToolCase, run_with_tools, toolchain
from tank.sources import SOURCES, fetch_case, list_cases
from tank.system import machine
from tank.system.cache import Cache
from tank.system.files import remove
from tests.support.command import SHIPTANK
from tests.support.projects import HOOKS, IREE, TinyProject

SUITE = {"kind": "onnx-node", "onnx": "1.24.0"}
SETTINGS = f"""
[backends.iree]
requires = {IREE}
hooks = "hooks.py"
[suites.ops]
kind = "onnx-node"
onnx = "1.24.0"
testsfile = "many.txt"
"""
# The compiler's calls alone, timed once the compiler is loaded.
FLOOR = """
import json, multiprocessing, sys, time

def compile_one(mlir):
    from iree.compiler import api
    session = api.Session()
    session.set_flags(*json.loads(sys.argv[1]))
    invocation = session.invocation()
    if invocation.parse_source(api.Source.open_file(session, mlir)) and invocation.execute():
        try:
            invocation.output_vm_bytecode(api.Output.open_membuffer())
        except ValueError:
            pass

if __name__ == "__main__":
    import iree.compiler.api
    with multiprocessing.get_context("fork").Pool(int(sys.argv[2])) as pool:
        started = time.monotonic()
        pool.map(compile_one, sys.argv[3:], chunksize=1)
        print(time.monotonic() - started)
"""


def validate(project: TinyProject, listed: str) -> tuple[float, int, dict[str, tuple]]:
    """Seconds, the driver's peak memory, and each case's status and stage."""
    with tempfile.TemporaryFile() as output:
        command = [SHIPTANK, "validate", "--testsfile", listed, "--json"]
        started, peak = time.monotonic(), 0
        driver = psutil.Popen(command, cwd=project.root, stdout=output, stderr=subprocess.DEVNULL)
        while driver.poll() is None:
            peak = max(peak, driver.memory_info().rss)
            time.sleep(0.02)
        seconds = time.monotonic() - started
        output.seek(0)
        results = json.load(output)["results"]
    return (
        seconds,
        peak,
        {result["case"]: (result["status"], result["stage"]) for result in results},
    )


def baseline(cases: list[ToolCase], tools: Path, at_once: int) -> tuple[float, dict[str, tuple]]:
    started = time.monotonic()
    with ThreadPoolExecutor(at_once) as threads:
        outcomes = list(threads.map(lambda case: run_with_tools(case, tools)[:2], cases))
    return time.monotonic() - started, {c.name: o for c, o in zip(cases, outcomes, strict=True)}


def floor(cases: list[ToolCase], tools: Path, outcomes: dict[str, tuple]) -> float:
    """Cases that crash the compiler are left out, which only lowers it."""
    files = [c.mlir for c in cases if c.mlir.exists() and outcomes[c.name] != ("crash", "compile")]
    command = [tools / "python", "-c", FLOOR, json.dumps(cases[0].flags), str(machine.cores())]
    return float(subprocess.run([*command, *files], capture_output=True, check=True).stdout)


def measure(folder: Path, cache: Cache, number: int) -> None:
    settings = {"ops": SOURCES.load("onnx-node").settings.model_validate(SUITE)}
    runnable = [case for case in list_cases(settings, folder, cache) if not case.skip]
    many = random.Random(0).sample(runnable, 10 * number)
    fetched = [fetch_case(case, cache, root=folder) for case in many]
    cases = [ToolCase.write(case, cache, folder / "cases") for case in fetched[:number]]
    project = TinyProject.plain(folder / "project", SETTINGS)
    names = [case.name for case in many]
    project.commit(
        {"hooks.py": HOOKS, "many.txt": "\n".join(names), "few.txt": "\n".join(names[:number])}
    )
    project.shiptank("build")
    tools = toolchain(folder / "tools", json.loads(IREE))

    remove(cache.root / "engine")
    cold, _, ours = validate(project, "few.txt")
    project.commit()
    project.shiptank("build")
    warm, _, again = validate(project, "few.txt")
    paired, theirs = baseline(cases, tools, 2)
    least = floor(cases, tools, theirs)
    single, _ = baseline(cases, tools, 1)
    print(f"{number} cases on {machine.cores()} cores: {dict(Counter(ours.values()))}")
    print(
        "outcomes that differ:",
        {c: (ours[c], again[c], theirs[c]) for c in ours if not ours[c] == again[c] == theirs[c]},
    )
    print(f"baseline {single:.1f} s; two at a time {paired:.1f} s; floor {least:.1f} s")
    print(f"cold {cold:.1f} s: {single / cold:.2f}x, {paired / cold:.2f}x")
    print(f"against the floor: {cold / least:.2f}")
    print(f"same compiler {warm:.2f} s: {single / warm:.1f}x", flush=True)
    remove(cache.root / "engine")
    tenfold, peak, _ = validate(project, "many.txt")
    print(f"10 times the cases {tenfold:.1f} s: {tenfold / cold:.2f}x; driver {peak / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--cache", help="A cache to use and keep. Its compiles are deleted first.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SHIPTANK_CACHE_DIR"] = arguments.cache or f"{folder}/cache"
        measure(Path(folder), Cache.default(), arguments.cases)


if __name__ == "__main__":
    main()
