"""Runs the installed `shiptank` command, as a user does."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SHIPTANK = Path(sys.executable).with_name("shiptank")


@dataclass(frozen=True)
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    def results(self):
        """From --json: (status, stage) by "backend/target suite/case"."""
        return {
            f"{r['backend']}/{r['target']} {r['suite']}/{r['case']}": (r["status"], r["stage"])
            for r in self.json["results"]
        }


def shiptank(*arguments, cwd, expect=0, env=None):
    """Fails the test on any exit code but `expect`, and on any traceback. None allows any code."""
    done = subprocess.run(
        [SHIPTANK, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    outcome = Outcome(done.returncode, done.stdout, done.stderr)
    assert expect in (None, outcome.code), f"exit {outcome.code}:\n{outcome.text}"
    assert "shiptank itself failed" not in outcome.text, outcome.text
    assert not any(line.startswith("Traceback") for line in done.stderr.splitlines()), outcome.text
    return outcome
