"""IREE's lists of the ONNX operator tests that it skips or expects to fail."""

from pathlib import Path

from tank.model.plan import Expectations, KnownFailure
from tank.model.result import Stage
from tank.system.errors import InputError
from tank.system.json_files import read_json5
from tank.system.text import strip_invisible

_SKIPS = ("skip_run_tests", "skip_compile_tests")
# Its run failures include wrong outputs, which a failure known at `run` covers too.
_FAILURES = {"expected_run_failures": Stage.RUN, "expected_compile_failures": Stage.COMPILE}


def read_iree_lists(path: Path, reason: str | None = None) -> Expectations:
    """By the case's name, with no suite. A name in two lists gets a skip, or the earlier stage."""
    document = _document(path)

    def names(key: str) -> dict[str, str]:
        listed = document.get(key, [])
        if not isinstance(listed, list) or not all(isinstance(entry, str) for entry in listed):
            raise InputError(f"{path}: {key} must be a list of paths in quotes. Fix it.")
        last_parts = map(_last_part, listed)
        return dict.fromkeys(last_parts, reason or f"in {key} of {path.name}")

    skips = {name: why for key in _SKIPS for name, why in names(key).items()}
    failures = {}
    for key, stage in _FAILURES.items():
        for name, why in names(key).items():
            if name not in skips:
                failures[name] = KnownFailure(stage=stage, reason=why)
    return Expectations(failures=failures, skips=skips)


def _last_part(entry: str) -> str:
    return strip_invisible(entry).strip().replace("\\", "/").rstrip("/").rpartition("/")[2]


def _document(path: Path) -> dict[str, object]:
    document = read_json5(path)
    if not isinstance(document, dict) or not document.keys() & {*_SKIPS, *_FAILURES}:
        raise InputError(
            f"{path} has none of {', '.join((*_SKIPS, *_FAILURES))}. "
            "Name one of IREE's test configurations."
        )
    return document
