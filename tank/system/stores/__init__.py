"""Stores: places that hold files by key."""

from pathlib import Path

from tank.system.addresses import is_url, locate
from tank.system.errors import InputError
from tank.system.stores.base import Store
from tank.system.stores.folder import FolderStore


def open_store(address: str, root: Path) -> Store:
    """The store at `address`. A relative folder is taken from `root`."""
    located = locate(address, root)
    if is_url(located):
        raise InputError(f"{address} is not a kind of store that shiptank knows. Name a folder.")
    return FolderStore(Path(located))
