"""The engines that come with the worker. Each module defines `ENGINE`.

A module imports its engine's packages inside its methods, since shiptank reads it without them.
"""

import importlib
import pkgutil

from .base import Engine


def built_in_engines() -> dict[str, type[Engine]]:
    engines = {}
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        if hasattr(module, "ENGINE"):
            engines[module.ENGINE.name] = module.ENGINE
    return engines
