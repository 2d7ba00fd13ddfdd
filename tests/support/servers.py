"""Finds what build_tools/install_test_servers.sh installed, and starts servers on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

SERVERS = Path(__file__).parents[2] / "out/servers"


def installed(path):
    """A path below out/servers. Without it a test is skipped, but in CI it fails."""
    if not (SERVERS / path).exists():
        said = f"{path} is not installed. Run build_tools/install_test_servers.sh."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(said)
    return SERVERS / path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(command, port, log, **options):
    """Runs `command` until the block ends. Yields once it accepts connections on `port`."""
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, stdout=output, stderr=subprocess.STDOUT, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + 180
        while not _listening(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
