"""The worker's loop: one JSON request a line, one JSON reply a line."""

import json
import os
import sys
import traceback
from pathlib import Path
from typing import IO, Any

from . import tensors
from .context import Case, DeviceError, EngineError, HooksError, Target
from .engines import open_engine
from .hooks import Hooks
from .provenance import Provenance

Message = dict[str, Any]


class Stages:
    """Each public method answers the request of its name. Stages exchange files."""

    def start(self, request: Message) -> Message:
        self._provenance = Provenance(request["own"])
        self._target = Target(**request["target"])
        self._engine = open_engine(request["engine"], self._target)
        self._hooks = Hooks(self._engine, request["hooks"])
        return {}

    def devices(self, request: Message) -> Message:
        return {"devices": self._engine.devices()}

    def import_(self, request: Message) -> Message:
        mlir = self._hooks.call("import_model", model=Path(request["model"]))
        return {"mlir": _existing(mlir, "import_model")}

    def compile(self, request: Message) -> Message:
        flags = self._engine.flags()
        module = self._hooks.call("compile", mlir=Path(request["mlir"]), flags=flags)
        return {"module": _existing(module, "compile")}

    def run(self, request: Message) -> Message:
        case = self._engine.case
        handle = self._hooks.call("load", module=Path(request["module"]))
        written = []
        for number, dataset in enumerate(request["datasets"]):
            inputs = [tensors.read(tensor) for tensor in dataset]
            outputs = self._hooks.call("invoke", handle=handle, inputs=inputs, entry=case.entry)
            arrays = outputs if isinstance(outputs, (list, tuple)) else [outputs]
            paths = (case.workdir / f"output-{number}-{k}.bin" for k in range(len(arrays)))
            written.append([tensors.write(*pair) for pair in zip(arrays, paths, strict=True)])
        loaded = self._provenance.loaded()
        return {"outputs": written, "loaded": loaded, "entry": self._engine.invoked}

    def answer(self, request: Message) -> Message:
        if "case" in request:
            case = Case(**{**request["case"], "workdir": Path(request["case"]["workdir"])})
            os.chdir(case.workdir)
            self._engine.begin(case)
        name = request["do"]
        reply: Message = getattr(self, "import_" if name == "import" else name)(request)
        return reply

    def survives_failure(self, name: str) -> bool:
        return name in ("import", "compile") or (name == "run" and self._engine.survives_failure)


def serve(requests: int, replies: int) -> None:
    stages = Stages()
    with os.fdopen(requests) as incoming, os.fdopen(replies, "w") as outgoing:
        for line in incoming:
            request = json.loads(line)
            try:
                _send(outgoing, stages.answer(request))
            except (Exception, SystemExit) as error:
                traceback.print_exc()
                spent = isinstance(error, MemoryError) or not stages.survives_failure(request["do"])
                _send(outgoing, {**_describe(error), "spent": spent})
                if spent:
                    # After a failed call, shortfin hangs on leaving this block.
                    os._exit(1)


def _describe(error: BaseException) -> Message:
    if isinstance(error, MemoryError):
        return {"error": "ran out of memory", "kind": "memory"}
    if isinstance(error, DeviceError):
        return {"error": str(error), "kind": "device"}
    if isinstance(error, HooksError):
        return {"error": str(error), "kind": "hooks"}
    text = str(error) if isinstance(error, EngineError) else f"{type(error).__name__}: {error}"
    # A file name that is not UTF-8 brings lone surrogates, which no result can hold.
    return {"error": text.encode(errors="backslashreplace").decode(), "kind": "failure"}


def _send(outgoing: IO[str], reply: Message) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    outgoing.write(json.dumps(reply) + "\n")
    outgoing.flush()


def _existing(path: object, hook: str) -> str:
    if not isinstance(path, (str, Path)) or not os.path.isfile(path):  # noqa: PTH113
        raise EngineError(f"{hook} must return the path of a file, not {path!r:.80}")
    return str(Path(path).absolute())
