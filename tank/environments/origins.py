"""Turns a backend's `find-links` and `sources` into places that uv can read."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from tank.environments.pip_settings import uv_variables
from tank.model.lock import Origins
from tank.system.addresses import is_url, locate
from tank.system.errors import InputError


@dataclass(frozen=True)
class Places:
    find_links: tuple[str, ...] = ()
    sources: tuple[tuple[str, str], ...] = ()  # A package, and its one origin.
    pre: bool = False
    no_deps: bool = False

    @staticmethod
    def of(origins: Origins, root: Path) -> "Places":
        sources = ((canonicalize_name(n), _place(at, root)) for n, at in origins.sources.items())
        links = (_place(address, root) for address in origins.find_links)
        return Places(tuple(links), tuple(sources), origins.pre, origins.no_deps)

    def flags(self) -> list[str]:
        # uv's flag replaces its variable, where pip's adds to the user's own places.
        usual = {**uv_variables(os.environ), **os.environ}.get("UV_FIND_LINKS", "").split(",")
        places = [*self.find_links, *usual] if self.find_links else []
        return [f"--find-links={place}" for place in places if place]


def is_index(place: str, package: str) -> bool:
    """Whether `place` has a page per package, rather than being one page or folder of files."""
    if is_url(place):
        return "simple" in urlsplit(place).path.split("/")
    return Path(place, package, "index.html").is_file()


def _place(address: str, root: Path) -> str:
    place = locate(address, root)
    if not is_url(place) and not Path(place).exists():
        raise InputError(f"{place} does not exist. Correct `find-links` or `sources`.")
    return place
