"""Engines, one module each. A module defines `ENGINE`, and imports its packages only when used."""

import importlib
import pkgutil

from ..context import Target
from .base import Engine, Support


def engine_classes() -> dict[str, type[Engine]]:
    modules = (
        importlib.import_module(f"{__name__}.{module.name}")
        for module in pkgutil.iter_modules(__path__)
    )
    return {module.ENGINE.name: module.ENGINE for module in modules if hasattr(module, "ENGINE")}


def open_engine(name: str, target: Target, support: Support) -> Engine:
    return engine_classes()[name](target, support)
