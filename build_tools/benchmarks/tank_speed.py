"""The tank against three processes a case, on the same conformance cases, in one run.

python -m build_tools.benchmarks.tank_speed [--cases 100] [--batch 15] [--tenfold] [--cache DIR]
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import psutil

from build_tools.benchmarks.iree_tools import ToolCase, run_with_tools, toolchain
from tank.model.case import Case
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
testsfile = "cases.txt"
"""
KNOWN_FAILURES = "tank/known_failures/iree.cpu.toml"
SHARE_WITH_ONE_OPERATOR = 0.6


@dataclass(frozen=True)
class ToolRun:
    seconds: float
    outcome: tuple[str, str | None]  # The status and the stage.


@dataclass(frozen=True)
class TankRun:
    seconds: float  # Of the whole `validate` command.
    memory: int  # The driver's peak.
    results: dict[str, dict[str, Any]]  # By case.

    def seconds_in(self, names: list[str]) -> float:
        return sum(sum(self.results[name]["times"].values()) for name in names)

    def as_known_failures(self) -> str:
        return "".join(
            f'[failures."ops/{name}"]\nstage = "{result["stage"]}"\nreason = "it did before"\n'
            for name, result in self.results.items()
            if result["stage"]
        )

    def profile(self) -> str:
        """The seconds of each stage, per core, and of all else."""
        stages: Counter[str] = Counter()
        for result in self.results.values():
            stages.update({stage: s / machine.cores() for stage, s in result["times"].items()})
        stages["all else"] = self.seconds - stages.total()
        return ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in stages.items())


@dataclass(frozen=True)
class Tank:
    project: TinyProject
    cache: Cache

    def validate(
        self, cases: list[Case], *, cold: bool, batch: int = 1, known: str = ""
    ) -> TankRun:
        """On a new wheel. `cold` first deletes the cached imports and compiles."""
        listed = "\n".join(case.name for case in cases)
        settings = f"{SETTINGS}batch = {batch}\n"
        files = {"hooks.py": HOOKS, "cases.txt": listed, "shiptank.toml": settings}
        self.project.commit({**files, KNOWN_FAILURES: f"format = 1\n{known}"})
        self.project.shiptank("build")
        if cold:
            remove(self.cache.root / "engine")
        command = [SHIPTANK, "validate", "--testsfile", "cases.txt", "--json"]
        with tempfile.TemporaryFile() as output:
            started = time.monotonic()
            peak = 0
            root = self.project.root
            driver = psutil.Popen(command, cwd=root, stdout=output, stderr=subprocess.DEVNULL)
            while driver.poll() is None:
                peak = max(peak, driver.memory_info().rss)
                time.sleep(0.02)
            seconds = time.monotonic() - started
            output.seek(0)
            results = json.load(output)["results"]
        return TankRun(seconds, peak, {result["case"]: result for result in results})


def baseline(cases: list[Case], cache: Cache, folder: Path) -> dict[str, ToolRun]:
    """One case at a time, each once."""
    tools = toolchain(folder / "tools", json.loads(IREE))
    runs = {}
    for name, case in {case.name: case for case in cases}.items():
        written = ToolCase.write(case, cache, folder / "cases")
        started = time.monotonic()
        outcome = run_with_tools(written, tools)[:2]
        runs[name] = ToolRun(time.monotonic() - started, outcome)
    return runs


def has_one_operator(case: Case, cache: Cache) -> bool:
    model = onnx.load(cache.blob(case.program.files["model.onnx"]), format="protobuf")
    return len(model.graph.node) == 1


def print_row(title: str, ours: TankRun, theirs: dict[str, ToolRun]) -> None:
    seconds = sum(theirs[name].seconds for name in ours.results)
    print(f"{title}: {seconds / ours.seconds:.1f}x ({ours.seconds:.2f} s against {seconds:.1f} s)")
    print(f"    {ours.profile()}", flush=True)
    for name, result in ours.results.items():
        if (outcome := (result["status"], result["stage"])) != theirs[name].outcome:
            print(f"    {name} ends as {outcome}, and with the tools as {theirs[name].outcome}")


def print_tenfold(many: TankRun, few: TankRun) -> None:
    print(
        f"Ten times the cases: {many.seconds / few.seconds:.2f} times the time "
        f"({many.seconds:.1f} s); the driver holds {many.memory / 1e6:.0f} MB"
    )
    print(f"    {many.profile()}")
    # The first figure would show a tank that slows as it goes, the second a heavier mix of cases.
    first = list(few.results)
    again = many.seconds_in(first) / few.seconds_in(first)
    mix = many.seconds_in(list(many.results)) / many.seconds_in(first)
    print(f"    the first cases took {again:.2f} times as long here, and all {mix:.2f} times those")


def measure(folder: Path, cache: Cache, number: int, batch: int, tenfold: bool) -> None:
    settings = {"ops": SOURCES.load("onnx-node").settings.model_validate(SUITE)}
    runnable = [case for case in list_cases(settings, folder, cache) if not case.skip]
    drawn = random.Random(0).sample(runnable, 10 * number)
    many = [fetch_case(case, cache, root=folder) for case in drawn]
    few = many[:number]
    simple = [case for case in many if has_one_operator(case, cache)]
    simple = simple[: round(number * SHARE_WITH_ONE_OPERATOR)]
    theirs = baseline([*few, *simple], cache, folder)
    outcomes = Counter(theirs[case.name].outcome for case in few)
    print(f"{number} cases on {machine.cores()} cores: {dict(outcomes)}")

    tank = Tank(TinyProject.plain(folder / "project", SETTINGS), cache)
    cold = tank.validate(few, cold=True)
    print_row(f"{number} cases, cold", cold, theirs)
    print_row("A new wheel with the same compiler", tank.validate(few, cold=False), theirs)
    print_row(f"Cold, with batch = {batch}", tank.validate(few, cold=True, batch=batch), theirs)
    # As on any night but a project's first: no batch has to find them.
    informed = tank.validate(few, cold=True, batch=batch, known=cold.as_known_failures())
    print_row("The same, with the failures known", informed, theirs)
    print_row(f"{len(simple)} one-operator cases, cold", tank.validate(simple, cold=True), theirs)
    print_row("Those with the same compiler", tank.validate(simple, cold=False), theirs)
    if tenfold:
        print_tenfold(tank.validate(many, cold=True), cold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--batch", type=int, default=15)
    parser.add_argument("--tenfold", action="store_true", help="Also run ten times the cases.")
    parser.add_argument("--cache", help="A cache to use and keep. Its compiles are deleted.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SHIPTANK_CACHE_DIR"] = arguments.cache or f"{folder}/cache"
        measure(Path(folder), Cache.default(), arguments.cases, arguments.batch, arguments.tenfold)


if __name__ == "__main__":
    main()
