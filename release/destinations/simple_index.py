"""A package index for pip in a store: one per channel and backend.

index.json is the truth, and changes only by compare-and-swap. The pages are made from it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from urllib.parse import quote

from packaging.version import Version

from release.manifest import Manifest
from tank.system.documents import Document, Value
from tank.system.stores.base import Store

METADATA_SUFFIX = ".metadata"


class Entry(Value):
    release: str
    project: str
    key: str  # In the store.
    sha256: str
    metadata_sha256: str | None = None
    requires_python: str | None = None
    yanked: str | None = None

    @property
    def filename(self) -> str:
        return self.key.rpartition("/")[2]


class Listing(Document):
    entries: tuple[Entry, ...] = ()


def entries_of(manifest: Manifest, backend: str) -> list[Entry]:
    part = manifest.backends[backend]
    digests = {file.path: file.sha256 for file in part.files}
    return [
        Entry(
            release=manifest.version,
            project=wheel.name,
            key=f"releases/{manifest.version}/{wheel.path}",
            sha256=wheel.sha256,
            metadata_sha256=digests.get(wheel.path + METADATA_SUFFIX),
            requires_python=wheel.requires_python,
        )
        for wheel in part.wheels
    ]


@dataclass(frozen=True)
class SimpleIndex:
    store: Store
    channel: str
    backend: str

    @property
    def folder(self) -> str:
        return f"simple/{self.channel}/{self.backend}"

    def entries(self) -> tuple[Entry, ...]:
        return self._parsed(self.store.read(f"{self.folder}/index.json"))

    def add(self, new: Iterable[Entry]) -> None:
        added = {entry.key: entry for entry in new}
        self.change(lambda old: {**added, **{entry.key: entry for entry in old}}.values())

    def change(self, edit: Callable[[tuple[Entry, ...]], Iterable[Entry]]) -> None:
        def edited(data: bytes | None) -> bytes:
            entries = sorted(edit(self._parsed(data)), key=lambda e: (Version(e.release), e.key))
            return Listing(entries=tuple(entries)).encode()

        self.store.update(f"{self.folder}/index.json", edited)
        # A page is made after its token is read, so a slower publisher cannot put back an old one.
        for project in sorted({entry.project for entry in self.entries()}):
            self._write(f"{project}/index.html", lambda p=project: self._files_page(p))  # type: ignore[misc]
        self._write("links.html", lambda: self._files_page(None))
        self._write("index.html", self._projects_page)

    def lists(self, entry: Entry) -> bool:
        page = self.store.read(f"{self.folder}/{entry.project}/index.html") or b""
        return f"{quote(entry.filename)}#sha256={entry.sha256}".encode() in page

    def _write(self, name: str, page: Callable[[], bytes]) -> None:
        self.store.update(f"{self.folder}/{name}", lambda _: page())

    def _parsed(self, data: bytes | None) -> tuple[Entry, ...]:
        where = self.store.where(f"{self.folder}/index.json")
        return () if data is None else Listing.parse(data, where).entries

    def _projects_page(self) -> bytes:
        projects = sorted({entry.project for entry in self.entries()})
        links = (f'<a href="{quote(name)}/">{escape(name)}</a>' for name in projects)
        return _page(f"{self.channel} wheels for {self.backend}", links)

    def _files_page(self, project: str | None) -> bytes:
        """One project's page; or for None all the files, which is what --find-links reads."""
        top = "../" * (4 if project else 3)
        # A ready-made wheel may be in several releases, and pip needs it once.
        files = {e.filename: e for e in self.entries() if project in (None, e.project)}
        return _page(
            f"Links for {project or self.backend}", (_link(e, top) for e in files.values())
        )


def _link(entry: Entry, top: str) -> str:
    metadata = entry.metadata_sha256 and f"sha256={entry.metadata_sha256}"
    attributes = {
        "href": f"{top}{quote(entry.key)}#sha256={entry.sha256}",
        "data-requires-python": entry.requires_python,
        "data-core-metadata": metadata,
        "data-yanked": entry.yanked,
    }
    written = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {written}>{escape(entry.filename)}</a>"


def _page(title: str, links: Iterable[str]) -> bytes:
    head = '<meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">'
    lines = [f"<!DOCTYPE html>\n<html><head>{head}<title>{escape(title)}</title></head><body>"]
    return "\n".join([*lines, *(f"{link}<br>" for link in links), "</body></html>\n"]).encode()
