"""Publishes a large tank to Azurite, and compares that with a plain parallel SDK upload.

Each side runs in a process of its own, to a new container, and the sides take turns.
Run it from the top of the checkout: python -m build_tools.benchmarks.publish_tank
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from azure.storage.blob import ContainerClient

from release.manifest import Release
from tank.model.plan import File
from tank.system.files import files_under, link_or_copy, sha256_file
from tank.system.stores.transfers import WORKERS
from tests.support.azurite import azurite
from tests.support.stores import destination_at, handmade_release, publish

MODELS = 20


class Cost(NamedTuple):
    seconds: float
    peak: int
    sent: int


def release_of(top: Path, version: str, size: int, last: Release | None = None) -> Release:
    """Models of random bytes. After `last`, only the first of them is new."""
    release, tank = handmade_release(top, version), []
    for model in range(MODELS):
        for name, share in (("model.mlir", 0.98), ("inputs.npz", 0.01), ("golden_out.npz", 0.01)):
            path = f"model{model}/{name}"
            file = release.folder / "tank" / path
            if last and model:
                link_or_copy(last.folder / "tank" / path, file)
            else:
                fill(file, int(size / MODELS * share))
            tank.append(File(path=path, sha256=sha256_file(file), size=file.stat().st_size))
    return Release(release.manifest.with_(tank=tuple(tank)), release.folder)


def fill(path: Path, size: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(os.urandom(min(2**20, size - at)) for at in range(0, size, 2**20))


def with_shiptank(address: str, release: Release) -> None:
    publish(destination_at(address, release.folder), release)


def with_the_sdk(address: str, release: Release) -> None:
    connection = os.environ["AZURE_STORAGE_CONNECTION_STRING"]
    container = ContainerClient.from_connection_string(connection, address.split("/")[3])

    def upload(named: tuple[str, Path]) -> None:
        with named[1].open("rb") as file:
            container.upload_blob(named[0], file)

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(upload, files_under(release.folder).items()))


def measured(side: Callable[[str, Release], None], address: str, release: Release) -> Cost:
    sent = []

    def count(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "http.client.send":
            sent.append(len(arguments[1]))

    sys.addaudithook(count)
    started = time.monotonic()
    side(address, release)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(
        time.monotonic() - started, peak * (1 if sys.platform == "darwin" else 1024), sum(sent)
    )


def apart(side: Callable[[str, Release], None], address: str, release: Release) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        cost = process.submit(measured, side, address, release).result()
    print(
        f"{side.__name__:<14} {release.manifest.version}  {cost.seconds:6.1f} s  "
        f"peak {cost.peak / 1e6:4.0f} MB  sent {cost.sent / 1e6:5.0f} MB",
        flush=True,
    )
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=2)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, azurite(Path(folder) / "azurite") as service:
        os.environ.update(service.env())
        first = release_of(Path(folder), "20260101.1", asked.megabytes * 10**6)
        second = release_of(Path(folder), "20260102.1", asked.megabytes * 10**6, first)
        ours, plain = [], []
        for turn in range(2 * asked.rounds):
            if turn % 4 in (0, 3):
                plain.append(apart(with_the_sdk, service.new_store(), first))
            else:
                ours.append(apart(with_shiptank, address := service.new_store(), first))
        next_night = apart(with_shiptank, address, second)
        faults = destination_at(address, Path(folder)).verify(second.manifest)
    if faults:
        sys.exit("\n".join(faults))
    mean = [statistics.mean(cost.seconds for cost in side) for side in (ours, plain)]
    print(f"peak memory: {max(cost.peak for cost in ours) / 1e6:.0f} MB")
    print(f"time: {mean[0] / mean[1]:.2f} times the plain upload")
    print(f"the next night sends {next_night.sent / ours[0].sent:.1%} of the bytes")


if __name__ == "__main__":
    main()
