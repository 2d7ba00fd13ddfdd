"""Cases: how a plan names them, and what a worker is given."""

from functools import cached_property
from typing import Any, Literal

from tank.system.documents import Document, Value
from tank.system.errors import InputError

ANY_DRIVER = "*"


class Tensor(Value):
    """Travels as dtype, shape and raw bytes, because .npz loses bfloat16."""

    dtype: str
    shape: tuple[int, ...]
    sha256: str


class Dataset(Value):
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


class Tolerance(Value):
    """A float is right within `atol + rtol * abs(expected)`."""

    rtol: float = 1e-3
    atol: float = 1e-4


class Program(Document):
    """Everything is named by digest, never by a path on some host."""

    language: Literal["onnx", "mlir"]
    main: str
    files: dict[str, str]
    entry: str | None = None
    flags: tuple[str, ...] = ()
    datasets: tuple[Dataset, ...]

    def blobs(self) -> set[str]:
        tensors = (tensor for data in self.datasets for tensor in (*data.inputs, *data.outputs))
        return {*self.files.values(), *(tensor.sha256 for tensor in tensors)}


class Call(Value):
    """A sweep's run() function. It works in the wheel's environment, and judges itself."""

    sources: str  # The digest of the archive of the sweep's folder.
    module: str
    arguments: dict[str, str]  # Each as a Python expression.


class CaseRef(Value):
    """A case as its source lists it: enough to fetch it on any host, with nothing downloaded."""

    suite: str
    name: str
    kind: str
    spec: dict[str, Any]
    tolerance: Tolerance = Tolerance()
    local: dict[str, str] = {}  # The project's own files that it needs: digest -> path.
    timeout: float | None = None
    retries: int | None = None  # By default the target's.
    skip: str | None = None  # Why no engine can run it.
    publish: bool = True
    xfail: dict[str, str] = {}  # Its source's word that it fails: the reason, by driver.
    call: bool = False  # Whether its work is a Call, which needs no engine.

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.name}"

    @cached_property
    def fingerprint(self) -> str:
        return self.digest("local", "timeout", "retries", "publish", "xfail")


class Case(Value):
    suite: str
    name: str
    work: Program | Call
    tolerance: Tolerance
    timeout: float | None

    @property
    def program(self) -> Program:
        if isinstance(self.work, Call):
            raise InputError(
                f"{self.suite}/{self.name} is a sweep's run() function, and has no program. "
                "Use `shiptank sweep run --vector-id` to run it again."
            )
        return self.work

    def blobs(self) -> set[str]:
        return {self.work.sources} if isinstance(self.work, Call) else self.work.blobs()

    def models(self) -> list[str]:
        """The digests of the files that are imported and compiled."""
        return [] if isinstance(self.work, Call) else list(self.work.files.values())
