"""Times `shiptank sweep generate` for 10,000 vectors and for 100,000, and watches its memory."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.command import SHIPTANK
from tests.support.sweeps import sweeping_project

SIZES = (10_000, 100_000)
MOST_RATIO, MOST_MB = 12, 500
MODULE = """
import ttnn

parameters = {{
    "nightly": {{
        "shape": [(1, 1, 32, 32 * n) for n in range(1, {shapes} + 1)],
        "op": [f"op{{n}}" for n in range(25)],
        "dtype": [ttnn.bfloat16, ttnn.bfloat8_b, ttnn.float32, ttnn.int32, ttnn.uint32],
        "layout": [ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT],
        "input_memory": [ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG],
        "output_memory": [ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG],
    }}
}}

def invalidate_vector(vector):
    if vector["dtype"] == ttnn.bfloat8_b and vector["layout"] == ttnn.ROW_MAJOR_LAYOUT:
        return True, "bfloat8_b needs tiles"
    return False, None

def run(*, device, **vector):
    return False, "only generated"
"""


def generate(root: Path, tag: str) -> dict[str, float]:
    """The memory is that of the command and its children together."""
    command, started = [SHIPTANK, "sweep", "generate", "--tag", tag], time.monotonic()
    process = psutil.Popen(command, cwd=root, stdout=subprocess.DEVNULL)
    peak, cpu = 0, {}
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
            cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"sweep generate exited with {process.returncode}")
    return {"seconds": time.monotonic() - started, "cpu": sum(cpu.values()), "MB": peak / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    first: dict[int, list[dict[str, float]]] = {size: [] for size in SIZES}
    with tempfile.TemporaryDirectory() as folder:
        roots = {size: Path(folder, str(size)) for size in SIZES}
        for size, root in roots.items():
            sweeping_project(root, {"large.py": MODULE.format(shapes=size // 1000)})
        for number in range(rounds):
            for size, root in roots.items():
                first[size].append(generate(root, f"round{number}"))
        again = {size: generate(root, "round0") for size, root in roots.items()}
    medians = {
        size: {name: statistics.median(each[name] for each in runs) for name in runs[0]}
        for size, runs in first.items()
    }
    for title, figures in (("new", medians), ("unchanged", again)):
        for size, f in figures.items():
            told = f"{f['seconds']:.1f} s, {f['cpu']:.1f} s of CPU, {f['MB']:.0f} MB"
            print(f"{title:9} {size:7,}: {told}")
    ratio = medians[SIZES[1]]["seconds"] / medians[SIZES[0]]["seconds"]
    peak = max(each["MB"] for each in (*first[SIZES[1]], again[SIZES[1]]))
    print(f"ratio {ratio:.1f} (at most {MOST_RATIO}), peak {peak:.0f} MB (under {MOST_MB})")
    sys.exit(0 if ratio <= MOST_RATIO and peak < MOST_MB else 1)


if __name__ == "__main__":
    main()
