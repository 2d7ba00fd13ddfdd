"""Destinations: where a passed run goes."""

import functools
import importlib
import pkgutil
from typing import Any

from release.destinations import kinds
from release.destinations.base import Context, Destination
from tank.system.errors import InputError, did_you_mean


@functools.cache
def destination_kinds() -> dict[str, type[Destination[Any]]]:
    """By the setting that names a destination of that kind."""
    names = (f"{kinds.__name__}.{module.name}" for module in pkgutil.iter_modules(kinds.__path__))
    found = (importlib.import_module(name).DESTINATION for name in names)
    return {kind.key: kind for kind in found}


def open_destination(table: dict[str, Any], position: int, context: Context) -> Destination[Any]:
    """Checks one [[publish]] table. Contacts nothing."""
    place, known = f"{context.settings_file}: [publish #{position + 1}]", destination_kinds()
    keys = [key for key in known if key in table]
    if len(keys) != 1:
        hint = "" if keys or not table else f" {did_you_mean(next(iter(table)), known)}"
        raise InputError(f"{place} needs exactly one of: {', '.join(sorted(known))}.{hint}")
    kind = known[keys[0]]
    settings = kind.settings_type.parse(table, context.settings_file, ("publish", position))
    backends = context.settings.backends
    for name in settings.backends or ():
        if name not in backends:
            choice = did_you_mean(name, backends)
            raise InputError(f'{place} backends names the unknown backend "{name}". {choice}')
    return kind(settings, context)
