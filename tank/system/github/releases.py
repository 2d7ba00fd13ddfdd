"""Reads a repository's releases and their assets."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from pydantic import Field, ValidationError

from tank.system.documents import Value
from tank.system.errors import InputError
from tank.system.github.transport import Api

REPOSITORY = r"[A-Za-z0-9_][A-Za-z0-9_.-]*/[A-Za-z0-9_.-]*[A-Za-z0-9_-]"


class Reply(Value):
    @classmethod
    def of(cls, fields: Any) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError:
            raise InputError(
                "the server does not answer as GitHub does. Check its address."
            ) from None


class Asset(Reply):
    id: int
    name: str
    size: int
    state: str = "uploaded"  # A broken upload leaves a "starter".
    # Gitea has none, nor have GitHub's older assets.
    checksum: str | None = Field(None, alias="digest")
    uuid: str = ""  # Gitea's.

    @property
    def whole(self) -> bool:
        return self.state == "uploaded"

    @property
    def sha256(self) -> str | None:
        kind, _, value = (self.checksum or "").partition(":")
        return value if kind == "sha256" else None


class Page(Reply):
    """What the forge calls a release."""

    id: int
    tag_name: str
    target_commitish: str
    draft: bool
    prerelease: bool
    immutable: bool = False
    body: str | None = None
    upload_url: str = ""
    assets: tuple[Asset, ...] = ()


class Releases:
    def __init__(self, api: Api, repository: str) -> None:
        self.api = api
        self.repository = repository
        self.path = f"/repos/{repository}"
        self._read: dict[int, str] = {}

    def latest(self) -> Page | None:
        return self._page("latest")

    def numbered(self, number: int) -> Page | None:
        return self._page(str(number))

    def tagged(self, tag: str) -> Page | None:
        """GitHub omits drafts here, and Gitea does not."""
        return self._page(f"tags/{quote(tag, safe='')}")

    def assets(self, page: Page) -> list[Asset]:
        listed = map(Asset.of, self.api.pages(f"{self.path}/releases/{page.id}/assets"))
        return sorted({asset.id: asset for asset in listed}.values(), key=lambda asset: asset.id)

    def sha256(self, asset: Asset, *, deep: bool = False) -> str:
        """The forge's word, or that of the bytes themselves if it has none, or with `deep`."""
        if not deep and (known := asset.sha256 or self._read.get(asset.id)):
            return known
        self._read[asset.id] = self.api.download(self._content(asset), _digest)
        return self._read[asset.id]

    def read(self, asset: Asset) -> bytes:
        return self.api.download(self._content(asset), b"".join)

    def save(self, asset: Asset, path: Path) -> None:
        def write(chunks: Iterator[bytes]) -> None:
            with path.open("wb") as file:
                file.writelines(chunks)

        self.api.download(self._content(asset), write)

    def _content(self, asset: Asset) -> str:
        if self.api.is_gitea:
            return f"{self.api.url.removesuffix('/api/v1')}/attachments/{quote(asset.uuid)}"
        return f"{self.path}/releases/assets/{asset.id}"

    def _page(self, which: str) -> Page | None:
        found = self.api.find(f"{self.path}/releases/{which}")
        return None if found is None else Page.of(found)


def _digest(chunks: Iterator[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
