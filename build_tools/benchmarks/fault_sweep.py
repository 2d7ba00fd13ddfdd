"""The whole fault sweep, of which the tests run a sample.

python -m build_tools.benchmarks.fault_sweep [POINT...]
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.fault_sweep import fault_sweep


def main() -> None:
    os.environ["SHIPTANK_RETRY_DELAY"] = "0.01"
    endings: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, fault_sweep(Path(folder)) as sweep:
        writes = Counter(write[0] for write, _ in sweep.points[::2])
        print(f"{len(sweep.points)} points. Writes: {dict(writes)}", flush=True)
        for number in map(int, sys.argv[1:]) if sys.argv[1:] else range(len(sweep.points)):
            try:
                ending = sweep.try_point(number)
            except AssertionError as error:
                ending = "FAILED"
                print(error)
            endings[ending] += 1
            print(number, *sweep.points[number], ending, flush=True)
    print(dict(endings))
    sys.exit("FAILED" in endings)


if __name__ == "__main__":
    main()
