"""The conformance cases of the onnx package, one per operator and variant."""

import functools
import json
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import Field

from tank.environments.origins import Places
from tank.environments.pythons import find_python
from tank.environments.venv import Environment
from tank.model.case import CaseRef, Program, Tolerance
from tank.settings import SuiteSettings
from tank.sources.base import Source, Suite
from tank.sources.onnx_folder import program_of
from tank.system import processes
from tank.system.cache import Cache
from tank.system.disks import raise_if_disk_full
from tank.system.errors import InputError
from tank.system.text import tail

_EXPORT = Path(__file__).parents[1] / "onnx_node_export.py"


class OnnxNodeSettings(SuiteSettings):
    onnx: str | None = Field(
        None,
        pattern=r"^\d+\.\d+\.\d+\w*$",
        description="The onnx version whose cases to use. Unpinned, they drift with our own.",
    )


class OnnxNodeSource(Source[OnnxNodeSettings]):
    kind = "onnx-node"
    settings = OnnxNodeSettings
    fetches_skips = True
    conformance = True

    def list(self, suite: Suite[OnnxNodeSettings], cache: Cache) -> list[CaseRef]:
        version = suite.settings.onnx or metadata.version("onnx")
        _, index = _exported(version, cache)
        return [
            suite.case(
                name,
                {"onnx": version},
                usual=Tolerance(rtol=case["rtol"], atol=case["atol"]),
                skip=case["skip"],
            )
            for name, case in sorted(index.items())
        ]

    def fetch(self, ref: CaseRef, cache: Cache) -> Program:
        archive, index = _exported(ref.spec["onnx"], cache)
        files = {
            name: cache.add_bytes(archive.read(f"{ref.name}/{name}"))
            for name in index[ref.name]["files"]
        }
        if ref.skip:  # Its data are no tensors, so they stay the files that they are.
            return Program(language="onnx", main="model.onnx", files=files, datasets=())
        return program_of(files, ref.id, cache)


@functools.cache
def _exported(version: str, cache: Cache) -> tuple[zipfile.ZipFile, dict[str, Any]]:
    path = cache.once(f"onnx-node/{version}.zip", lambda path: _export(version, path, cache))
    archive = zipfile.ZipFile(path)
    return archive, json.loads(archive.read("index.json"))["cases"]


def _export(version: str, path: Path, cache: Cache) -> None:
    with cache.scratch() as scratch:
        python = Path(sys.executable)
        if version != metadata.version("onnx"):
            environment = Environment.create(scratch / "env", find_python())
            environment.install([f"onnx=={version}"], Places())
            python = environment.python
        finished = processes.run([python, "-P", _EXPORT, path], cwd=scratch)
    if not finished.ok:
        raise_if_disk_full(f"onnx {version} cannot make its cases", finished.output, path)
        raise InputError(
            f"onnx {version} cannot make its cases:\n{tail(finished.output)}\nPin another version."
        )


SOURCE = OnnxNodeSource()
