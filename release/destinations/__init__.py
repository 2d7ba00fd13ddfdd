"""Destinations: where a passed run goes."""

from release.destinations.base import Destination
from release.destinations.store import StoreDestination
from release.project import Project
from tank.system.stores import open_store


def open_destinations(project: Project) -> list[Destination]:
    return [
        StoreDestination(entry, open_store(entry.store, project.root))
        for entry in project.settings.publish
    ]
