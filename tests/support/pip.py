"""Asks the real pip what it would take from an index."""

import json
import subprocess
import sys


def pip_picks(index, requirement="tiny-shiptank-test"):
    """The version that pip would install from the folder `index`, or None."""
    command = [
        sys.executable,
        "-m",
        "pip",
        "--isolated",
        "install",
        "--dry-run",
        "--quiet",
        "--pre",
    ]
    command += ["--no-deps", "--disable-pip-version-check", "--report", "-"]
    done = subprocess.run(
        [*command, "--index-url", index.as_uri(), requirement],
        capture_output=True,
        text=True,
        check=False,
    )
    return None if done.returncode else json.loads(done.stdout)["install"][0]["metadata"]["version"]
