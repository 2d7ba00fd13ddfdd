"""Runs one stage of the case in case.json, with the engine and the hooks in this folder.

run_stage.py import | compile | run     each takes what the stage before it left in out/
run_stage.py outputs                    writes the outputs where repro.sh compares them
"""

import json
import os
import runpy
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).absolute().parent
WORK = HERE / "out/work"


def worker_module(name: str) -> Any:
    return runpy.run_path(str(HERE / "worker/launch.py"))["import_worker"](name)


def ask(case: dict[str, Any], stage: str, **arguments: Any) -> None:
    stages = worker_module("serve").Stages(fetch=None)
    stages.start(case["start"])
    if case["hooks"]:
        stages.hooks({**case["hooks"], "path": str(HERE / case["hooks"]["path"])})
    about = {**case["case"], "workdir": str(WORK)}
    if stage != "import":
        about["parameters"] = reply_of("import")["parameters"]
    reply = stages.answer({"do": stage, "case": about, "hooks": True, "afresh": False, **arguments})
    (HERE / f"out/{stage}.json").write_text(json.dumps(reply))


def reply_of(stage: str) -> Any:
    return json.loads((HERE / f"out/{stage}.json").read_text())


def inputs_of(case: dict[str, Any]) -> list[list[Any]]:
    """As the worker takes them: raw bytes in a file."""
    tensors = worker_module("tensors")
    datasets = []
    for dataset in case["datasets"]:
        written = []
        for tensor in dataset["inputs"]:
            file = HERE / tensor["path"]
            if file.suffix == ".npy":
                array = np.load(file, allow_pickle=False)
            else:
                data = file.read_bytes()
                array = tensors.from_device_bytes(data, tensor["dtype"], tensor["shape"])
            written.append(tensors.write(array, HERE / f"out/{file.stem}.raw"))
        datasets.append(written)
    return datasets


def write_outputs(case: dict[str, Any]) -> None:
    tensors = worker_module("tensors")
    for dataset, outputs in zip(case["datasets"], reply_of("run")["outputs"], strict=True):
        if len(outputs) != len(dataset["outputs"]):
            sys.exit(f"{len(outputs)} outputs, expected {len(dataset['outputs'])}")
        for output, expected in zip(outputs, dataset["outputs"], strict=True):
            kinds = [f"{tensor['dtype']}{tensor['shape']}" for tensor in (output, expected)]
            if kinds[0] != kinds[1]:
                sys.exit(f"{expected['path']} is {kinds[0]}, expected {kinds[1]}")
            file = HERE / expected["path"]
            if file.suffix == ".npy":
                np.save(file, tensors.read(output), allow_pickle=False)
            else:
                file.write_bytes(tensors.to_device_bytes(tensors.read(output)))


def main(stage: str) -> None:
    os.chdir(HERE)
    case = json.loads(Path("case.json").read_text())
    if stage == "import":
        shutil.copytree("program", WORK, dirs_exist_ok=True)
        if case["case"]["parameters"]:
            (WORK / "parameters").symlink_to(HERE / "parameters")
        ask(case, stage, model=str(WORK / case["model"]))
    elif stage == "compile":
        ask(case, stage, mlir=reply_of("import")["mlir"])
    elif stage == "run":
        given = zip(case["datasets"], inputs_of(case), strict=True)
        calls = [{**dataset["call"], "inputs": inputs} for dataset, inputs in given]
        ask(case, stage, module=reply_of("compile")["module"], calls=calls)
    else:
        write_outputs(case)


if __name__ == "__main__":
    if sys.argv[1:] not in (["import"], ["compile"], ["run"], ["outputs"]):
        sys.exit(__doc__)
    # With os._exit, since a runtime may hang in its destructors.
    try:
        main(sys.argv[1])
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
