"""Sends eight 9 MiB files to the GCS fake and to Azurite, over a slow link on loopback.

Run it from the top of the checkout: python -m build_tools.benchmarks.slow_link
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from tank.system.stores import open_store
from tank.system.stores.transfers import in_parallel
from tests.support.link import Link
from tests.support.stores import service_of

FILES = 8
SIZE = 9 * 2**20


def measure(kind: str, bits_per_second: float, folder: Path) -> str:
    files = {f"file{number}": os.urandom(SIZE) for number in range(FILES)}
    with service_of(kind, folder) as service, Link(service.port, bits_per_second) as link:
        address = service.new_store()
        os.environ.update(service.env(link.port))
        store = open_store(address, folder)
        started = time.monotonic()
        in_parallel(lambda key: store.put(key, files[key]), files)
        seconds = time.monotonic() - started
        if service.dump(address) != files:
            raise SystemExit(f"{kind}: the files did not arrive whole")
    floor = 8 * FILES * SIZE / bits_per_second
    return (
        f"{kind}: {seconds:.1f} s, {seconds / floor:.3f} times the link's {floor:.1f} s; "
        f"sent {link.sent / (FILES * SIZE):.4f} times the files' bytes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabits", type=float, default=5, help="The link's speed, a second.")
    speed = parser.parse_args().megabits * 1e6
    for kind in ("gs", "az"):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(kind, speed, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
