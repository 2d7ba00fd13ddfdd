"""How often the latency gate is wrong, and a plain 5% rule on the same nights.

python -m build_tools.benchmarks.latency_gate

A wheel is compared with itself 40 times, then 10 times with one that does a fifth more work.
The plain rule holds a night's median against the median that the released night recorded.
"""

import os
import statistics
import tempfile
from pathlib import Path

from tests.support.timed import set_calls, timed_project

CASES = [f"copy{number}" for number in range(10)]


def report(title: str, results: list[dict], released: dict[str, float]) -> None:
    ours = sum(result["outcome"] == "slower" for result in results)
    plain = sum(r["latency"]["median_ms"] > 1.05 * released[r["case"]] for r in results)
    rounds = [len(result["latency"]["comparisons"][0]["pairs"]) for result in results]
    print(f"{title}: the gate blocks {ours} of {len(results)}, the plain rule {plain}")
    print(f"  rounds: median {statistics.median(rounds):g}, most {max(rounds)}")
    print(f"  load average {os.getloadavg()[0]:.1f}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SHIPTANK_CACHE_DIR"] = f"{folder}/cache"
        project = timed_project(Path(folder, "project"), CASES, calls=5)
        first = project.shiptank("nightly", "--json").json["results"]
        released = {result["case"]: result["latency"]["median_ms"] for result in first}
        print(f"a call takes {statistics.median(released.values()):.1f} ms")
        for title, calls, nights in (("the same wheel", 5, 4), ("20% more work", 6, 1)):
            set_calls(project, calls)
            project.shiptank("build")
            nightly = (project.shiptank("validate", "--json", expect=None) for _ in range(nights))
            report(
                title, [result for night in nightly for result in night.json["results"]], released
            )


if __name__ == "__main__":
    main()
