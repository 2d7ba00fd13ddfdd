"""Times adding a night and updating the dashboard, after 30 nights and after 365."""

import argparse
import multiprocessing
import random
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tank.history.details import Details, Excerpt
from tank.history.index import INDEX_FILE, HistoryIndex
from tank.history.records import Row
from tank.history.store import History
from tank.model.verdict import Outcome
from tank.reports.site.update import update_site
from tank.system.stores.folder import FolderStore
from tests.support.nights import failing, night, passing

LANES = ("iree/cpu", "iree/a100", "shark/cpu", "shark/mi300")
SHORT = 30
ROUNDS = 3
VARIANTS = 5  # Of the rows. Making 10,000 new ones for every night would take most of the time.

Figures = dict[str, float]


def make_rows(cases: int, seed: int) -> list[Row]:
    """A tenth are known failures on every night, and one in 200 fails on this one."""
    chance, rows = random.Random(seed), []
    for lane in LANES:
        for number in range(cases):
            case = f"suite{number % 5}/model_number_{number}"
            ran = {"log": f"results/{lane}/logs/{case}.log", "times": {"compile": 1.5, "run": 0.1}}
            if number % 10 == 0:
                message = "error: failed to legalize operation 'torch.operator'"
                rows.append(failing(case, lane, outcome=Outcome.KNOWN, message=message, **ran))
            elif chance.random() < 0.005:
                rows.append(failing(case, lane, message="max abs error 0.41", **ran))
            else:
                latency = (1 + number % 90) * chance.uniform(0.95, 1.05)
                rows.append(passing(case, lane, latency_ms=latency, **ran))
    return rows


def write_records(folder: Path, nights: int, cases: int) -> None:
    store = FolderStore(folder / "history")
    variants = [make_rows(cases, seed) for seed in range(VARIANTS)]
    for day in range(nights):
        record = night(day, variants[day % VARIANTS], compiler=f"3.{day // 7}")
        name = f"{record.recorded:%Y%m%dT%H%M%S%f}-{day:012x}.{record.verdict}.json"
        store.put(f"attempts/{record.inputs.version}/{name}", record.model_dump_json().encode())


def first_site(folder: Path) -> Figures:
    start = clocks()
    with HistoryIndex(History(FolderStore(folder / "history")), folder / INDEX_FILE) as index:
        update_site(index, FolderStore(folder / "site"), "scale")
    return since(start)


def add_night(folder: Path, day: int, cases: int) -> Figures:
    """All that a nightly asks of the history, then `report site`."""
    record = night(day, make_rows(cases, day), compiler=f"3.{day // 7}")
    log = Excerpt(text="x" * 1000, size=1000, whole=True)
    details = Details(logs={row.log: log for row in record.rows if row.message})
    history = History(FolderStore(folder / "history"))
    start = clocks()
    history.attempted()
    next(history.attempts())
    history.add(record, details)
    with HistoryIndex(history, folder / INDEX_FILE) as index:
        assert all(index.previous(lane, version=record.inputs.version) for lane in LANES)
        assert update_site(index, FolderStore(folder / "site"), "scale").written == 1
    return since(start)


def clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def since(start: tuple[float, float]) -> Figures:
    wall, cpu = start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "megabytes": peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
    }


def apart(function: Callable[..., Figures | None], *arguments: object) -> Figures:
    """In a new process, so that nothing is warm and the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare(label: str, rounds: list[list[Figures]]) -> None:
    sides = list(zip(*rounds, strict=True))
    for clock in ("wall", "cpu"):
        short, long = (statistics.median(run[clock] for run in side) for side in sides)
        print(f"{label}, {clock}: {short:.2f} s, then {long:.2f} s: {long / short:.2f} times")
    short, long = (max(run["megabytes"] for run in side) for side in sides)
    print(f"{label}, peak memory: {short:.0f} MB, then {long:.0f} MB", flush=True)


def run(root: Path, nights: int, cases: int) -> None:
    sides = [(root / "short", SHORT), (root / "long", nights)]

    def add(later: int) -> list[Figures]:
        return [apart(add_night, folder, days + later, cases) for folder, days in sides]

    for folder, days in sides:
        apart(write_records, folder, days, cases)
    compare("The first site", [[apart(first_site, folder) for folder, _ in sides]])
    compare("Adding a night", [add(later) for later in range(ROUNDS)])
    for folder, _ in sides:
        (folder / INDEX_FILE).unlink()
    compare("Adding a night, with no index", [add(ROUNDS)])
    for part in ("history", "site"):
        size = sum(file.stat().st_size for file in (root / "long" / part).rglob("*"))
        print(f"The {part} of {nights} nights: {size / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--cases", type=int, default=2500)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        run(Path(root), given.nights, given.cases)


if __name__ == "__main__":
    main()
