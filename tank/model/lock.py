"""Locks: a backend's dependencies, resolved once so that every host installs the same."""

from tank.model.platforms import python_name
from tank.system.documents import Value


class Origins(Value):
    """Where and how to look for dependencies."""

    find_links: tuple[str, ...] = ()
    sources: dict[str, str] = {}
    pre: bool = False
    no_deps: bool = False


class Pin(Value):
    name: str
    version: str = ""  # Empty for a dependency that is named by its URL.
    url: str = ""
    hashes: tuple[str, ...] = ()

    @property
    def specifier(self) -> str:
        return f" @ {self.url}" if self.url else f"=={self.version}"


class Lock(Value):
    python: str  # Such as "3.11".
    wanted: tuple[str, ...]  # What was asked for, so that a later night can ask again.
    without: tuple[str, ...] = ()  # The backend's own distributions.
    pins: tuple[Pin, ...]
    platform: str = ""  # Empty for the build host's, where the settings name none.

    @property
    def name(self) -> str:
        return python_name(self.python, self.platform)

    @property
    def fingerprint(self) -> str:
        return self.digest("wanted", "without")
