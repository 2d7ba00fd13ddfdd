"""A folder with one folder per case, in the layout of ONNX's own test data."""

from pydantic import Field

from tank.model.case import CaseRef, Program
from tank.settings import PathText, SuiteSettings
from tank.sources.base import LocalFiles, Source, Suite
from tank.sources.onnx_folder import program_of
from tank.system.cache import Cache
from tank.system.files import files_under


class FolderSettings(SuiteSettings):
    path: PathText = Field(description="Holds `<name>/model.onnx` and `<name>/test_data_set_N/`.")


class FolderSource(Source[FolderSettings]):
    kind = "folder"
    settings = FolderSettings

    def list(self, suite: Suite[FolderSettings], cache: Cache) -> list[CaseRef]:
        top = suite.folder(suite.settings.path)
        cases = []
        for folder in sorted(top.iterdir()):
            if folder.is_dir() and not folder.name.startswith((".", "__")):
                local = LocalFiles(suite.root)
                files = {name: local.add(path) for name, path in files_under(folder).items()}
                spec = {"folder": f"{suite.settings.path}/{folder.name}", "files": files}
                cases.append(suite.case(folder.name, spec, local=local))
        return cases

    def fetch(self, ref: CaseRef, cache: Cache) -> Program:
        return program_of(ref.spec["files"], ref.spec["folder"], cache)


SOURCE = FolderSource()
