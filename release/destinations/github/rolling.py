"""One public release on a fixed tag, which collects the nightlies' wheels."""

from collections.abc import Sequence
from dataclasses import dataclass

from release.destinations.github.assets import Assets
from release.destinations.github.forge import Forge
from release.destinations.github.layout import MAX_ASSETS, Item
from release.manifest import Release
from tank.system.errors import InputError, RefusedError
from tank.system.github.releases import ForgeRelease
from tank.system.retry import retrying
from tank.system.text import some

_BODY = "The wheels of the nightly releases. This tag does not follow their commits.\n"


@dataclass(frozen=True)
class Rolling:
    forge: Forge
    tag: str

    def check(self, wheels: Sequence[Item] = ()) -> None:
        """Raises unless these wheels could be added."""
        if page := self.forge.tagged(self.tag):
            self._check(page, wheels)

    def add(self, wheels: Sequence[Item], release: Release) -> None:
        page = retrying(lambda: self._find_or_create(release.manifest.commit))
        self._check(page, wheels)
        Assets(self.forge, page).put(wheels, release)

    def remove(self, wheels: Sequence[Item]) -> None:
        if page := self.forge.tagged(self.tag):
            Assets(self.forge, page).remove(wheels)

    def faults(self, wheels: Sequence[Item], *, deep: bool) -> list[str]:
        if page := self.forge.tagged(self.tag):
            return Assets(self.forge, page).faults(wheels, deep=deep)
        return [f"there is no rolling release {self.tag}"]

    def _find_or_create(self, commit: str) -> ForgeRelease:
        """A tag has one public release at most, so a race makes no second one."""
        try:
            return self.forge.tagged(self.tag) or self.forge.create(
                self.tag, commit, body=_BODY, draft=False, prerelease=True
            )
        except RefusedError as error:
            if error.status in (409, 422) and (page := self.forge.tagged(self.tag)):
                return page
            raise

    def _check(self, page: ForgeRelease, wheels: Sequence[Item]) -> None:
        it = f"the rolling release {self.tag} of {self.forge.repository}"
        if page.immutable:
            raise InputError(
                f"{it} is immutable, so it can collect nothing. Remove `rolling`, or turn "
                "immutable releases off and choose a new tag."
            )
        if names := Assets(self.forge, page).clashes(wheels):
            raise InputError(f"{it} has {some(names)} with other bytes. Give them a new version.")
        held = {asset.name for asset in page.assets} | {wheel.name for wheel in wheels}
        if len(held) > MAX_ASSETS and not self.forge.api.is_gitea:
            raise InputError(f"{it} would pass {MAX_ASSETS} assets. Run `shiptank prune`.")
