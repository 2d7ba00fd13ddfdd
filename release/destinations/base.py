"""What every destination offers. Each action can be repeated, so recovery is to run it again."""

from abc import ABC, abstractmethod

from release.manifest import Manifest, Release
from release.settings import PublishSettings
from tank.model.plan import Channel
from tank.system.errors import InputError


class Destination(ABC):
    reveal_order = 1  # Lower goes first.

    def __init__(self, settings: PublishSettings, name: str) -> None:
        self.settings = settings
        self.name = name

    def takes(self, channel: Channel) -> bool:
        return channel in self.settings.channels

    def share_of(self, manifest: Manifest) -> Manifest:
        return manifest.only(self.settings.backends, tank=self.settings.tank)

    @abstractmethod
    def preflight(self) -> None:
        """Raises unless publishing here could succeed. Changes nothing."""

    @abstractmethod
    def versions(self) -> list[str]:
        """Every version that is here, whole or in part."""

    def manifest(self, version: str) -> Manifest | None:
        """The manifest of a version that has been revealed, if this destination keeps one."""
        return None

    @abstractmethod
    def refuse_if_taken(self, manifest: Manifest) -> None:
        """Raises if this version is already here with other bytes. Changes nothing."""

    def taken(self, manifest: Manifest) -> InputError:
        return InputError(
            f"{self.name} already has {manifest.version} with other bytes, and a version's bytes "
            "never change. Build again under a new version."
        )

    @abstractmethod
    def stage(self, release: Release) -> None:
        """Uploads what nobody sees yet, and checks each digest."""

    @abstractmethod
    def reveal(self, release: Release) -> None: ...

    def point(self, release: Release) -> None:  # noqa: B027
        """Moves what names the latest release, once every destination has revealed it."""

    @abstractmethod
    def verify(self, manifest: Manifest) -> list[str]:
        """Reads the release back, and returns a sentence for each thing that is wrong."""
