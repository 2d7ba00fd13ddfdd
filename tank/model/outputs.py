"""Compares a case's outputs with the expected ones, outside the wheel's environment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tank.model import accuracy
from tank.worker.dtypes import is_exact
from tank.worker.tensors import Array, name_of

if TYPE_CHECKING:  # A reproducer takes this file along, and has no pydantic.
    from tank.model.tolerance import Tolerance


@dataclass(frozen=True)
class Agreement:
    wrong: str | None = None  # The first way in which the outputs are wrong.
    error: float | None = None  # The largest absolute error of a finite float.
    tolerance_used: float | None = None  # By the tightest rule. Above 1, the case fails.

    @staticmethod
    def of_all(parts: Sequence["Agreement"], label: str) -> "Agreement":
        """Where there are several parts, the message names the wrong one by label and number."""
        wrong = None
        for number, part in enumerate(parts):
            if part.wrong:
                wrong = part.wrong if len(parts) == 1 else f"{label} {number}: {part.wrong}"
                break
        error = _largest(part.error for part in parts)
        return Agreement(wrong, error, _largest(part.tolerance_used for part in parts))


def difference(
    actual: Sequence[Array],
    expected: Sequence[Array],
    within: "Tolerance",
    float64: Sequence[Array] = (),
) -> str | None:
    """The first way in which the outputs are wrong, or None if they agree."""
    return compare(actual, expected, within, float64).wrong


def compare(
    actual: Sequence[Array],
    expected: Sequence[Array],
    within: "Tolerance",
    float64: Sequence[Array] = (),
) -> Agreement:
    """`float64` holds the same outputs, computed in float64. Only `noise` needs them."""
    if not expected:
        return Agreement("the case expects no outputs, so it proves nothing")
    if len(actual) != len(expected):
        return Agreement(f"{len(actual)} outputs, expected {len(expected)}")
    parts = []
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        precise = float64[number] if float64 else None
        parts.append(compare_output(got, wanted, within.for_output(number), precise))
    return Agreement.of_all(parts, "output")


def compare_output(
    got: Array, wanted: Array, within: "Tolerance", precise: Array | None
) -> Agreement:
    if got.shape != wanted.shape:
        return Agreement(f"shape {list(got.shape)}, expected {list(wanted.shape)}")
    if name_of(got) != name_of(wanted):
        return Agreement(f"dtype {name_of(got)}, expected {name_of(wanted)}")
    if is_exact(name_of(wanted)):
        return Agreement(accuracy.equal(got, wanted, within.max_mismatch).wrong)
    checks = [accuracy.same_nonfinite(got, wanted)]
    if within.is_elementwise:
        checks.insert(0, accuracy.close(got, wanted, within.rtol, within.atol, within.max_mismatch))
    if within.cosine is not None:
        checks.append(accuracy.cosine(got, wanted, within.cosine))
    if within.top_k is not None:
        checks.append(accuracy.top_k(got, wanted, within.top_k))
    if within.noise is not None:
        checks.append(accuracy.noise(got, wanted, precise, within.noise))
    measured = Agreement(
        error=accuracy.max_abs_error(got, wanted),
        tolerance_used=_largest(check.used for check in checks),
    )
    return replace(measured, wrong=next((check.wrong for check in checks if check.wrong), None))


def _largest(numbers: Iterable[float | None]) -> float | None:
    return max((number for number in numbers if number is not None), default=None)
