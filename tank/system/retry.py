"""Trying again after a fault that may pass, with backoff and within a limit."""

import os
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from tank.system.errors import InputError, UnavailableError

if TYPE_CHECKING:
    import tenacity

Answer = TypeVar("Answer")

ATTEMPTS = 6
_LONGEST_WAIT = 300


class TransientError(UnavailableError):
    """`after` is how many seconds the service asked us to wait, if it did."""

    def __init__(self, message: str, after: float | None = None) -> None:
        super().__init__(message)
        self.after = after


def retrying(action: Callable[[], Answer]) -> Answer:
    """`action` must be safe to repeat: a reply may be lost after the service has acted."""
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_worth_waiting),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=_wait,
        reraise=True,
    )(action)


def _worth_waiting(error: BaseException) -> bool:
    return isinstance(error, TransientError) and (error.after or 0) <= _LONGEST_WAIT


def _wait(state: "tenacity.RetryCallState") -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, TransientError) and error.after is not None:
        return error.after
    try:
        first = float(os.environ.get("SHIPTANK_RETRY_DELAY") or 1)
    except ValueError as wrong:
        raise InputError("SHIPTANK_RETRY_DELAY must be a number of seconds.") from wrong
    return float(first * 2 ** (state.attempt_number - 1) * random.uniform(0.75, 1.25))
