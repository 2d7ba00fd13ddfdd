"""Publishes to a store: releases, package indexes, the tank and the channels' pointers."""

import functools
from functools import cached_property
from pathlib import Path

from packaging.version import Version
from pydantic import Field

from release.destinations.base import Destination, PublishSettings
from release.destinations.simple_index import SimpleIndex, entries_of
from release.manifest import CHECKSUMS, MANIFEST, Manifest, Release
from tank.model.plan import Channel
from tank.settings import Address
from tank.system.addresses import is_url, locate
from tank.system.documents import Document
from tank.system.errors import InputError, UnavailableError
from tank.system.files import sha256_bytes
from tank.system.stores import open_store
from tank.system.stores.base import Store

_CLAIM = ".claim"


class Pointer(Document):
    version: str


class Claim(Document):
    """Stands in a release's folder until its manifest does, so that two publishers cannot mix."""

    manifest: str

    @staticmethod
    def of(manifest: Manifest) -> "Claim":
        return Claim(manifest=sha256_bytes(manifest.encode()))


class StoreSettings(PublishSettings):
    store: Address = Field(description="A folder.")
    tank: bool = Field(True, description="Whether the store gets the tank's artifacts.")
    tank_path: str = Field("tank", description="Where in the store they go.")


class StoreDestination(Destination[StoreSettings]):
    key = "store"
    settings_type = StoreSettings

    @cached_property
    def store(self) -> Store:
        return open_store(self.settings.store, self.context.root)

    def share_of(self, manifest: Manifest) -> Manifest:
        return manifest.only(self.settings.backends, tank=self.settings.tank)

    def local_folder(self) -> Path | None:
        located = locate(self.settings.store, self.context.root)
        return None if is_url(located) else Path(located)

    def describe(self, manifest: Manifest) -> list[str]:
        manifest = self.share_of(manifest)
        names = [*(file.path for file in manifest.all_files()), MANIFEST, CHECKSUMS]
        return [
            *(f"releases/{manifest.version}/{name}" for name in names),
            *(f"{self._tank(manifest.version)}/{file.path}" for file in manifest.tank),
            *(f"simple/{manifest.channel}/{backend}/" for backend in manifest.backends),
            f"{manifest.channel}.json",
        ]

    def withdraw(self, bad: Manifest, good: Manifest, reason: str) -> list[str]:
        index_of = functools.partial(SimpleIndex, self.store, bad.channel)
        for backend in self.share_of(bad).backends:
            index_of(backend).change(
                lambda old: (e.with_(yanked=reason) if e.release == bad.version else e for e in old)
            )
        self.store.put(f"{bad.channel}.json", Pointer(version=good.version).encode())
        self._follow_pointer()
        return []

    def preflight(self) -> None:
        self.store.check_writable()

    def versions(self) -> list[str]:
        return list(self.store.folders("releases"))

    def manifest(self, version: str) -> Manifest | None:
        key = f"releases/{version}/{MANIFEST}"
        data = self.store.read(key)
        return None if data is None else Manifest.parse(data, self.store.where(key))

    def pointer(self, channel: Channel) -> str | None:
        return self._pointed(self.store.read(f"{channel}.json"), channel)

    def refuse_if_taken(self, manifest: Manifest) -> None:
        manifest, folder = self.share_of(manifest), f"releases/{manifest.version}"
        # In this order: a claim is withdrawn only after its manifest is there.
        claim, published = (self.store.read(f"{folder}/{name}") for name in (_CLAIM, MANIFEST))
        if published is not None:
            if published != manifest.encode():
                raise self.taken(manifest)
        elif claim not in (None, Claim.of(manifest).encode()):
            raise self.taken(manifest)

    def stage(self, release: Release) -> None:
        manifest = self.share_of(release.manifest)
        self._claim(manifest)
        folder, tank = f"releases/{manifest.version}", self._tank(manifest.version)
        for file in manifest.all_files():
            self._send(f"{folder}/{file.path}", release.file(file), file.sha256)
        for file in manifest.tank:
            self._send(f"{tank}/{file.path}", release.tank_file(file), file.sha256)

    def reveal(self, release: Release) -> None:
        manifest = self.share_of(release.manifest)
        folder = f"releases/{manifest.version}"
        for name, data in ((MANIFEST, manifest.encode()), (CHECKSUMS, manifest.checksums())):
            self._send(f"{folder}/{name}", data, sha256_bytes(data))
        self.store.delete(f"{folder}/{_CLAIM}")
        for backend in manifest.backends:
            if entries := entries_of(manifest, backend):
                SimpleIndex(self.store, manifest.channel, backend).add(entries)

    def point(self, release: Release) -> None:
        version, channel = release.manifest.version, release.manifest.channel

        def forwards(data: bytes | None) -> bytes | None:
            current = self._pointed(data, channel)
            behind = current is None or Version(current) < Version(version)
            return Pointer(version=version).encode() if behind else None

        self.store.update(f"{channel}.json", forwards)
        self._follow_pointer()

    def verify(self, manifest: Manifest, *, deep: bool = False) -> list[str]:
        manifest = self.share_of(manifest)
        version, folder = manifest.version, f"releases/{manifest.version}"
        wanted = {f"{folder}/{file.path}": file.sha256 for file in manifest.all_files()}
        wanted[f"{folder}/{MANIFEST}"] = sha256_bytes(manifest.encode())
        wanted[f"{folder}/{CHECKSUMS}"] = sha256_bytes(manifest.checksums())
        for name in (version, *(["latest"] if self._latest() == version else [])):
            wanted |= {f"{self._tank(name)}/{file.path}": file.sha256 for file in manifest.tank}
        faults = [
            f"{key} is missing or differs"
            for key, sha256 in wanted.items()
            if not self.store.holds(key, sha256)
        ]
        for backend in manifest.backends:
            index = SimpleIndex(self.store, manifest.channel, backend)
            unlisted = (entry for entry in entries_of(manifest, backend) if not index.lists(entry))
            faults += [f"{index.folder} does not list {entry.filename}" for entry in unlisted]
        pointed = self.pointer(manifest.channel)
        if pointed is None or Version(pointed) < Version(version):
            faults.append(f"{manifest.channel}.json names {pointed or 'nothing'}")
        return faults

    def _claim(self, manifest: Manifest) -> None:
        folder, ours = f"releases/{manifest.version}", Claim.of(manifest).encode()
        if self.store.stat(f"{folder}/{MANIFEST}") is None:
            self.store.update(f"{folder}/{_CLAIM}", lambda old: old or ours)
        try:
            self.refuse_if_taken(manifest)
        except InputError:
            # The other publisher finished, and withdrew its claim, just before we made ours.
            if self.store.read(f"{folder}/{_CLAIM}") == ours:
                self.store.delete(f"{folder}/{_CLAIM}")
            raise

    def _send(self, key: str, content: Path | bytes, sha256: str) -> None:
        if not self.store.holds(key, sha256):
            self.store.put(key, content)
            if not self.store.holds(key, sha256):
                self.store.delete(key)
                raise UnavailableError(f"{self.store.where(key)} arrived damaged. Try again.")

    def _follow_pointer(self) -> None:
        """tank/latest cannot change at once, so it is copied until it matches the pointer."""
        copied = None
        while self.settings.tank and (version := self._latest()) not in (None, copied):
            manifest = self.manifest(str(version))
            source, latest = self._tank(str(version)), self._tank("latest")
            files = {file.path: file.sha256 for file in manifest.tank} if manifest else {}
            for path, sha256 in files.items():
                if not self.store.holds(f"{latest}/{path}", sha256):
                    self.store.copy(f"{source}/{path}", f"{latest}/{path}")
            for key in list(self.store.list(latest)) if manifest else ():
                if key.removeprefix(f"{latest}/") not in files:
                    self.store.delete(key)
            copied = version

    def _latest(self) -> str | None:
        return self.pointer("nightly") or self.pointer("stable")

    def _pointed(self, data: bytes | None, channel: Channel) -> str | None:
        where = self.store.where(f"{channel}.json")
        return None if data is None else Pointer.parse(data, where).version

    def _tank(self, name: str) -> str:
        return f"{self.settings.tank_path.strip('/')}/{name}".lstrip("/")


DESTINATION = StoreDestination
