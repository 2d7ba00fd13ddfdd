"""What hooks and engines are told about the work in hand, and how they refuse it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    name: str
    device: str
    flags: list[str]

    @property
    def driver(self) -> str:
        return self.device.partition("://")[0]

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    format: str  # "onnx" or "mlir".
    entry: str | None
    flags: list[str]
    output_dtypes: list[str]
    workdir: Path  # This case's own, and the current folder while its hooks run.

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.name}"


class EngineError(Exception):
    """A failure whose text needs no exception's name before it."""


class HooksError(Exception):
    """The hooks file is written wrongly, which is no case's fault."""


def describe(error: BaseException) -> str:
    text = str(error) if isinstance(error, EngineError) else f"{type(error).__name__}: {error}"
    # A file name that is not UTF-8 brings lone surrogates, which no result can hold.
    return text.encode(errors="backslashreplace").decode()


class DeviceError(Exception):
    """The target's device is not there, which is no case's fault."""
