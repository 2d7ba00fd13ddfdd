"""What a store calls its latest: each channel's pointer, the withdrawals, and tank/latest."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from packaging.version import Version

from release.checkout.versions import parse_all
from release.manifest import Manifest
from tank.model.plan import Channel, File
from tank.system.documents import Document
from tank.system.stores.base import Store
from tank.system.stores.transfers import in_parallel


class Pointer(Document):
    version: str


class Withdrawal(Document):
    """Kept in the store itself, so that it outlives the history and the release's own files."""

    version: str
    reason: str


@dataclass(frozen=True)
class Pointers:
    store: Store

    def named(self, channel: Channel) -> str | None:
        return self._parsed(self.store.read(f"{channel}.json"), channel)

    def is_damaged(self, channel: Channel) -> bool:
        data = self.store.read(f"{channel}.json")
        return data is not None and self._parsed(data, channel) is None

    def reset(self, channel: Channel, version: str | None) -> None:
        if version is None:
            self.store.delete(f"{channel}.json")
        else:
            self._move(channel, version, lambda _: True)

    def latest(self) -> str | None:
        return self.named("nightly") or self.named("stable")

    def forwards(self, channel: Channel, version: str) -> None:
        def wanted(current: str | None) -> bool:
            behind = current is None or Version(current) < Version(version)
            return behind and self.withdrawal(version) is None

        self._move(channel, version, wanted)

    def back(self, channel: Channel, bad: str, good: str | None) -> None:
        """Leaves a pointer that a later release has moved past `bad` since."""

        def wanted(current: str | None) -> bool:
            if current is None or Version(current) <= Version(bad):
                return True
            return self.withdrawal(current) is not None

        if good is not None:
            self._move(channel, good, wanted)
        elif (current := self.named(channel)) is None or self.withdrawal(current):
            self.store.delete(f"{channel}.json")

    def withdraw(self, version: str, reason: str) -> str:
        """Returns the reason that stands, which is the first one given."""
        key = f"withdrawn/{version}.json"
        ours = Withdrawal(version=version, reason=reason)
        held = self.store.update(key, lambda old: old or ours.encode())
        return (Withdrawal.parse_if_intact(held, self.store.where(key)) or ours).reason

    def withdrawal(self, version: str) -> Withdrawal | None:
        key = f"withdrawn/{version}.json"
        data = self.store.read(key)
        if data is None:
            return None
        lost = Withdrawal(version=version, reason="rolled back")
        return Withdrawal.parse_if_intact(data, self.store.where(key)) or lost

    def withdrawn(self) -> list[str]:
        keys = self.store.list("withdrawn")
        return [PurePosixPath(key).stem for key in keys if key.endswith(".json")]

    def _move(self, channel: Channel, version: str, wanted: Callable[[str | None], bool]) -> None:
        def moved(old: bytes | None) -> bytes | None:
            return Pointer(version=version).encode() if wanted(self._parsed(old, channel)) else None

        self.store.update(f"{channel}.json", moved)

    def _parsed(self, data: bytes | None, channel: Channel) -> str | None:
        """A damaged pointer names nothing, so the next publish writes it again."""
        pointer = Pointer.parse_if_intact(data, self.store.where(f"{channel}.json"))
        return pointer.version if pointer and parse_all([pointer.version]) else None


@dataclass(frozen=True)
class Tanks:
    store: Store
    path: str

    def key(self, name: str, file: File) -> str:
        return f"{self.folder(name)}/{file.path}"

    def folder(self, name: str) -> str:
        return f"{self.path.strip('/')}/{name}".lstrip("/")

    def follow(self, pointers: Pointers, manifest_of: Callable[[str], Manifest | None]) -> None:
        """tank/latest cannot change at once, so it is copied until it matches the pointer."""
        copied: str | None = ""
        while (version := pointers.latest()) != copied:
            if version is None:
                self._clear_latest(keeping=())
            elif manifest := manifest_of(version):
                self._copy_to_latest(manifest)
            copied = version

    def matches(self, manifest: Manifest | None) -> bool:
        files = manifest.tank if manifest else ()
        wanted = {self.key("latest", file): file.sha256 for file in files}
        if {*self.store.list(self.folder("latest"))} != wanted.keys():
            return False
        return all(in_parallel(lambda key: self.store.holds(key, wanted[key]), wanted))

    def _copy_to_latest(self, manifest: Manifest) -> None:
        def copy(file: File) -> None:
            if not self.store.holds(self.key("latest", file), file.sha256):
                self.store.copy(self.key(manifest.version, file), self.key("latest", file))

        # The listing at the top names the models, so it follows them.
        in_parallel(copy, [file for file in manifest.tank if "/" in file.path])
        in_parallel(copy, [file for file in manifest.tank if "/" not in file.path])
        self._clear_latest(keeping=manifest.tank)

    def _clear_latest(self, keeping: tuple[File, ...]) -> None:
        wanted = {self.key("latest", file) for file in keeping}
        in_parallel(self.store.delete, {*self.store.list(self.folder("latest"))} - wanted)
