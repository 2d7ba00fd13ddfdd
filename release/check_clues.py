"""Reads a failed check's output for what its last line does not tell: which tests, and why."""

import re
from collections.abc import Iterator
from pathlib import Path

from release.distribution import Distribution
from tank.system.processes import Finished
from tank.system.text import some

_FAILED_TEST = re.compile(r"(?m)^(?:FAILED|ERROR) (\S+\.\w+(?:::[^\s\[]+)?)")
_NO_MODULE = re.compile(r"No module named '?([\w.]+)")
_NOT_SHIPPED = re.compile(r"(?m)ModuleNotFoundError: (No wheel ships \w+\. .*)\.$")
_NO_TESTS = re.compile(r"no tests ran|file or directory not found")


def clues(finished: Finished, source: Path) -> Iterator[str]:
    """Sentences, without their full stops."""
    output = finished.output
    if tests := list(dict.fromkeys(_FAILED_TEST.findall(output))):
        yield f"Look at {some(tests)}"
    missing = list(dict.fromkeys(_NO_MODULE.findall(output)))
    own = {path.name.removesuffix(".py") for path in Distribution(source).modules()}
    if ours := [name for name in missing if name.partition(".")[0] in own]:
        yield f"The wheel lacks {some(ours)}: correct the packaging"
    elif missing:
        yield f"If it needs {some(missing)}, add that package to the check's `requires`"
    last = "".join(output.strip().splitlines()[-1:])
    yield from (said for said in _NOT_SHIPPED.findall(output)[:1] if said not in last)
    if finished.code == 127:
        yield "Add the program's package to the check's `requires`"
    elif _NO_TESTS.search(output):
        yield "Name your tests in the check's `run`"
