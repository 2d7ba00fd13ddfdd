"""Stores: places that hold files by key."""

from dataclasses import replace
from pathlib import Path

from tank.system.addresses import is_url, locate
from tank.system.errors import InputError
from tank.system.stores.address import FORMS, CloudAddress
from tank.system.stores.base import Store
from tank.system.stores.folder import FolderStore


def open_store(address: str, root: Path) -> Store:
    """The store at `address`. A relative folder is taken from `root`. Contacts nothing."""
    located = locate(address, root)
    return _in_cloud(CloudAddress.parse(located)) if is_url(located) else FolderStore(Path(located))


def is_in_store(url: str) -> bool:
    return url.partition("://")[0] in FORMS


def download_from_store(url: str, path: Path) -> None:
    """`url` is a store's address that goes on to name one file."""
    place = CloudAddress.parse(url)
    store = _in_cloud(replace(place, prefix=""))
    if not place.prefix or store.stat(place.prefix) is None:
        raise InputError(f"there is no file at {place}. Check the address.")
    store.download(place.prefix, path)


def _in_cloud(place: CloudAddress) -> Store:
    if place.scheme == "gs":
        from tank.system.stores.gcs import GcsStore

        return GcsStore(place)
    from tank.system.stores.azure_blob import AzureStore

    return AzureStore(place)
