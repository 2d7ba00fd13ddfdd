"""Stores: places that hold files by key."""

from pathlib import Path

from tank.system.addresses import is_url, locate
from tank.system.stores.address import FORMS, CloudAddress
from tank.system.stores.base import Store
from tank.system.stores.folder import FolderStore


def open_store(address: str, root: Path) -> Store:
    """The store at `address`. A relative folder is taken from `root`. Contacts nothing."""
    located = locate(address, root)
    return _in_cloud(CloudAddress.parse(located)) if is_url(located) else FolderStore(Path(located))


def is_in_store(url: str) -> bool:
    return url.partition("://")[0] in FORMS


def _in_cloud(place: CloudAddress) -> Store:
    if place.scheme == "gs":
        from tank.system.stores.gcs import GcsStore

        return GcsStore(place)
    from tank.system.stores.azure_blob import AzureStore

    return AzureStore(place)
