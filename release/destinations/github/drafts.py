"""Decides whose a release is, and gets exactly one draft for a version."""

from dataclasses import dataclass

from release.destinations.base import TakenError
from release.destinations.github.body import ReleaseMarker
from release.destinations.github.forge import Forge, precedence
from release.manifest import MANIFEST, Manifest
from tank.system.errors import RefusedError
from tank.system.github.releases import Asset, ForgeRelease
from tank.system.retry import TransientError, retrying


def manifest_asset(page: ForgeRelease) -> Asset | None:
    return next(
        (asset for asset in page.assets if asset.name == MANIFEST and asset.is_complete), None
    )


@dataclass(frozen=True)
class TagClaim:
    """One manifest's claim on a tag."""

    forge: Forge
    tag: str
    manifest: Manifest

    def mark_on(self, page: ForgeRelease) -> ReleaseMarker | None:
        """If someone rewrote the notes, the manifest among the assets still tells."""
        if mark := ReleaseMarker.on(page):
            return mark
        asset, ours = manifest_asset(page), ReleaseMarker.of(self.manifest)
        return ours if asset and self.forge.sha256(asset) == ours.manifest else None

    def refuse_moved_tag(self) -> None:
        """The forge would put the release on the tag's commit, and say nothing."""
        if (commit := self.forge.commit_of(self.tag)) not in (None, self.manifest.commit):
            raise TakenError(
                f"{self.forge.repository} already has the tag {self.tag} on another commit, "
                f"{commit}, and this release is of {self.manifest.commit}. Build again under a "
                "new version."
            )

    def contest(self, body: str, *, prerelease: bool) -> ForgeRelease:
        """The release that holds the tag, perhaps a rival's. A draft is made if there is none.

        Drafts can share a tag, so every publisher keeps the oldest, and deletes the others.
        """
        winner, *losers = retrying(lambda: self._entered(body, prerelease))
        for loser in losers:
            if loser.draft and ReleaseMarker.on(loser):
                self.forge.delete(loser)
        return winner

    def _entered(self, body: str, prerelease: bool) -> list[ForgeRelease]:
        if pages := self.forge.rivals(self.tag):
            return pages
        try:
            made = self.forge.create(
                self.tag, self.manifest.commit, body=body, draft=True, prerelease=prerelease
            )
        except RefusedError as error:
            if error.status == 409:  # Gitea has one release a tag, and a rival has just made it.
                raise TransientError(f"{error} Try again later.") from None
            raise
        pages = [made, *self.forge.rivals(self.tag)]  # The list may lag.
        return sorted({page.id: page for page in pages}.values(), key=precedence)
