"""Where a model's file comes from: the project, a URL, the hub, or a published package."""

import shutil
import zipfile
from pathlib import Path, PurePosixPath
from typing import Annotated, Self
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, Field, model_validator

from tank.environments.origins import Places
from tank.environments.pythons import find_python
from tank.environments.venv import Environment
from tank.model.lock import Pin
from tank.settings import Address, Table
from tank.sources.base import LocalFiles
from tank.system.addresses import expand
from tank.system.cache import Cache
from tank.system.errors import InputError, UnavailableError, did_you_mean
from tank.system.files import files_under
from tank.system.stores import download_from_store, is_in_store

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]


class Location(Table):
    path: str | None = Field(None, description="A file, from the folder of models.toml.")
    url: Address | None = Field(
        None, description="A file at an HTTP, gs:// or az:// address; or with `file` a zip archive."
    )
    hub: str | None = Field(None, description="A Hugging Face repository, with `file`.")
    revision: str | None = Field(None, description="Of the hub's repository; by default main.")
    package: str | None = Field(None, description="A published `name==version`, with `file`.")
    file: str | None = Field(None, description="The path within the repository or package.")
    sha256: Sha256 | None = Field(None, description="Of the file. Needed for all but `path`.")

    @model_validator(mode="before")
    @classmethod
    def _plain_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(bool(origin) for origin in (self.path, self.url, self.hub, self.package)) != 1:
            raise ValueError("needs exactly one of `path`, `url`, `hub` and `package`")
        if (self.hub or self.package) and not self.file:
            raise ValueError("needs `file`, the path within the repository or package")
        if self.path and self.file:
            raise ValueError("has `file`, which goes with `url`, `hub` or `package`. Remove it")
        if self.revision and not self.hub:
            raise ValueError("has `revision`, which goes with `hub`. Remove it")
        if not self.path and not self.sha256:
            raise ValueError("needs `sha256`, so that every night tests the same bytes")
        if self.package:
            _pin(self.package)
        return self

    @property
    def filename(self) -> str:
        return PurePosixPath(self.file or self.path or urlsplit(self.url or "").path).name

    def __str__(self) -> str:
        origin = self.path or self.url or self.hub or self.package
        return f"{self.file} in {origin}" if self.file else str(origin)

    def pinned(self, folder: Path, root: Path, local: LocalFiles) -> Self:
        """With its digest, which a path gets from the file as it is now."""
        if self.path is None:
            return self
        # Beside models.toml is the rule; from the project's top is the natural mistake.
        beside = (folder / self.path).exists() or not (root / self.path).exists()
        return self._checked(local.add((folder if beside else root) / self.path))

    def fetch(self, cache: Cache) -> str:
        """Puts the file in the cache, and returns its digest."""
        assert self.sha256 is not None
        with cache.lock(f"blob-{self.sha256[:3]}"):
            if not cache.has(self.sha256):
                with cache.scratch() as scratch:
                    self._checked(cache.move_in(self._download(scratch)))
        return self.sha256

    def _checked(self, sha256: str) -> Self:
        if self.sha256 not in (None, sha256):
            raise InputError(
                f"{self} has the sha256 {sha256}, not {self.sha256}. "
                "If the file was meant to change, put the new sha256 in its settings."
            )
        return self.model_copy(update={"sha256": sha256})

    def _download(self, scratch: Path) -> Path:
        from tank.system.http import download

        if self.hub:
            return _from_hub(self.hub, str(self.file), self.revision, scratch)
        if self.package:
            return _from_package(_pin(self.package), str(self.file), scratch)
        url = expand(str(self.url))
        (download_from_store if is_in_store(url) else download)(url, scratch / "download")
        return _from_zip(scratch / "download", self) if self.file else scratch / "download"


def _pin(package: str) -> Pin:
    wanted = Requirement(package)
    clauses = list(wanted.specifier)
    if len(clauses) != 1 or clauses[0].operator != "==":
        raise ValueError("needs `package` as name==version")
    return Pin(name=canonicalize_name(wanted.name), version=clauses[0].version)


def _from_hub(repository: str, file: str, revision: str | None, scratch: Path) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        # Through the hub's own cache, which the user may have filled already.
        found = hf_hub_download(repository, file, revision=revision)
    except Exception as error:  # Its errors differ between versions, and by HTTP library.
        # The hub's client reports some refusals as a file that is missing from its cache.
        answered = error if hasattr(error, "response") else error.__cause__ or error
        status = getattr(getattr(answered, "response", None), "status_code", None)
        said = f"it answered {status}" if status else str(answered).strip().partition("\n")[0]
        cause = f"cannot get {file} from {repository} on the hub: {said.rstrip('.')}."
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise InputError(f"{cause} Check the names; a gated model needs HF_TOKEN.") from error
        raise UnavailableError(f"{cause} Check the network, and try again.") from error
    return Path(shutil.copyfile(found, scratch / "download"))


def _from_package(pin: Pin, file: str, scratch: Path) -> Path:
    environment = Environment.create(scratch / "env", find_python())
    environment.install_pins([pin], Places())
    files = files_under(environment.site_packages)
    if file not in files:
        raise InputError(f'{pin.name} {pin.version} has no "{file}". {did_you_mean(file, files)}')
    return Path(shutil.copyfile(files[file], scratch / "download"))


def _from_zip(path: Path, location: Location) -> Path:
    try:
        with (
            zipfile.ZipFile(path) as archive,
            archive.open(str(location.file)) as member,
            path.with_name("member").open("wb") as out,
        ):
            shutil.copyfileobj(member, out)
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"cannot read {location}: {error}. Check `url` and `file`.") from error
    return path.with_name("member")
