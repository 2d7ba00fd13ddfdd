"""Takes one case through its stages."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tank.model.case import Case
from tank.model.result import Attempt, Stage, Status
from tank.model.target import Target, Timeouts
from tank.runner.pool import Pool
from tank.runner.worker import Log, Message, StageError, Worker
from tank.system.cache import Cache
from tank.system.errors import InputError, UnavailableError
from tank.system.secrets import mask

_LONGEST_MESSAGE = 2000


@dataclass
class Trial:
    """One attempt at one case. After `attempt`, it holds what was learnt on the way."""

    case: Case
    target: Target
    cache: Cache
    workdir: Path
    log: Log = field(default_factory=Log)
    mlir: Path | None = None
    entry: str = ""
    loaded: tuple[str, ...] = ()
    _stage: Stage = Stage.SETUP
    _times: dict[str, float] = field(default_factory=dict)

    def attempt(self, compilers: Pool, runners: Pool | None) -> Attempt:
        """With no `runners` it stops once the case has compiled, which proves nothing."""
        try:
            with compilers.lend(self.log) as worker:
                module = self._compile(worker)
                # On the CPU one worker does it all, so hooks can keep state between stages.
                outputs = self._run(worker, module) if runners is compilers else None
            if runners is None:
                return self._ended(Status.INCOMPLETE, "compiled, and not run")
            if outputs is None:
                with runners.lend(self.log) as worker:
                    outputs = self._run(worker, module)
        except StageError as error:
            return self._failed(error)
        with self._timed(Stage.COMPARE):
            wrong = self._compare(outputs)
        if wrong:
            return self._ended(Status.FAIL, wrong)
        return Attempt(status=Status.PASS, times=self._times)

    def _compile(self, worker: Worker) -> str:
        program = self.case.work
        with self._timed(Stage.SETUP):
            # Copies, not links: a hook may write to the file that it is given.
            for name, sha256 in program.files.items():
                (self.workdir / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.cache.blob(sha256), self.workdir / name)
        imported = self._ask(worker, Stage.IMPORT, model=str(self.workdir / program.main))
        self.mlir = Path(imported["mlir"])
        return str(self._ask(worker, Stage.COMPILE, mlir=imported["mlir"])["module"])

    def _run(self, worker: Worker, module: str) -> list[list[Message]]:
        from tank.formats import arrays

        datasets = [
            [arrays.described(tensor, self.cache) for tensor in dataset.inputs]
            for dataset in self.case.work.datasets
        ]
        reply = self._ask(worker, Stage.RUN, module=module, datasets=datasets)
        self.entry, self.loaded = reply["entry"] or "main", tuple(reply["loaded"])
        return list(reply["outputs"])

    def _compare(self, outputs: list[list[Message]]) -> str | None:
        from tank.comparison.outputs import difference
        from tank.formats import arrays
        from tank.worker import tensors

        datasets = self.case.work.datasets
        for number, (dataset, written) in enumerate(zip(datasets, outputs, strict=True)):
            expected = [arrays.load(tensor, self.cache) for tensor in dataset.outputs]
            try:
                actual = [tensors.read(tensor) for tensor in written]
            except (ValueError, OSError) as error:
                return f"an output cannot be read: {error}"
            if wrong := difference(actual, expected, self.case.tolerance):
                return wrong if len(datasets) == 1 else f"dataset {number}: {wrong}"
        return None

    def _ask(self, worker: Worker, stage: Stage, **arguments: object) -> Message:
        case, program = self.case, self.case.work
        about = {
            "suite": case.suite,
            "name": case.name,
            "format": program.language,
            "entry": program.entry,
            "flags": program.flags,
            "output_dtypes": [tensor.dtype for tensor in program.datasets[0].outputs],
            "workdir": str(self.workdir),
        }
        timeouts = Timeouts.of(case.timeout) if case.timeout else self.target.timeouts
        with self._timed(stage):
            request = {"do": stage.value, "case": about, **arguments}
            return worker.ask(request, timeouts.for_stage(stage), self.log)

    @contextlib.contextmanager
    def _timed(self, stage: Stage) -> Iterator[None]:
        self._stage, started = stage, time.monotonic()
        self.log.add(f"--- {stage}\n")
        try:
            yield
        finally:
            self._times[stage.value] = round(time.monotonic() - started, 4)

    def _failed(self, error: StageError) -> Attempt:
        if error.kind == "hooks":
            raise InputError(error.message)
        if error.kind == "device":
            raise UnavailableError(f"the {self.target.name} device was lost: {error.message}")
        if error.at_start:
            self._stage = Stage.SETUP
        for interrupted in self.workdir.glob("*.stderr"):
            self.log.add(interrupted.read_bytes())
        return self._ended(error.status, error.message)

    def _ended(self, status: Status, message: str) -> Attempt:
        self.log.add(f"--- {status} at {self._stage}: {message}\n")
        # The folder's name differs each time, and would make one error look like many.
        message = mask(message).replace(f"{self.workdir}/", "").strip()[:_LONGEST_MESSAGE]
        return Attempt(status=status, stage=self._stage, message=message, times=self._times)
