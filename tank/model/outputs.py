"""Compares a case's outputs with the expected ones, outside the wheel's environment."""

from collections.abc import Sequence

import numpy as np

from tank.model.case import Tolerance
from tank.worker.tensors import Array, bits, name_of

_CHUNK = 2**20  # Elements at a time, so that widening a large output takes little memory.


def difference(actual: Sequence[Array], expected: Sequence[Array], within: Tolerance) -> str | None:
    """The first way in which the outputs are wrong, or None if they agree."""
    if not expected:
        return "the case expects no outputs, so it proves nothing"
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, expected {len(expected)}"
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if found := _difference(got, wanted, within):
            return found if len(expected) == 1 else f"output {number}: {found}"
    return None


def _difference(got: Array, wanted: Array, within: Tolerance) -> str | None:
    if got.shape != wanted.shape:
        return f"shape {list(got.shape)}, expected {list(wanted.shape)}"
    if name_of(got) != name_of(wanted):
        return f"dtype {name_of(got)}, expected {name_of(wanted)}"
    exact = name_of(wanted).startswith(("int", "uint", "bool"))
    wrong, worst, worst_at = 0, -1.0, 0
    for start in range(0, wanted.size, _CHUNK):
        pair = (array.reshape(-1)[start : start + _CHUNK] for array in (got, wanted))
        errors = _exact_errors(*pair) if exact else _float_errors(*pair, within=within)
        wrong += int(np.count_nonzero(errors))
        if errors.max() > worst:
            worst, worst_at = float(errors.max()), start + int(errors.argmax())
    if not wrong:
        return None
    place = [int(k) for k in np.unravel_index(worst_at, wanted.shape)]
    value, right = got.reshape(-1)[worst_at], wanted.reshape(-1)[worst_at]
    where = f"{value} at {place}, expected {right}; {wrong} of {wanted.size} values differ"
    if exact or not np.isfinite(worst):
        return where
    allowed = within.atol + within.rtol * abs(complex(right))
    return f"max abs error {worst:.3g}, allowed {allowed:.3g} ({where})"


def _exact_errors(got: Array, wanted: Array) -> Array:
    if got.dtype == np.bool_ or bits(name_of(got)) < 8:
        got, wanted = got.astype(np.int8), wanted.astype(np.int8)
    differing: Array = got != wanted
    return differing


def _float_errors(got: Array, wanted: Array, *, within: Tolerance) -> Array:
    """The error of each value that is out of tolerance, and 0 for the others."""
    wide = np.complex128 if name_of(wanted).startswith("complex") else np.float64
    with np.errstate(all="ignore"):
        got, wanted = got.astype(wide), wanted.astype(wide)
        close = np.isclose(got, wanted, rtol=within.rtol, atol=within.atol, equal_nan=True)
        error = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
    return np.where(close, 0.0, error)
