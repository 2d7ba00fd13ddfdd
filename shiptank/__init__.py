"""The names that a plug-in imports. `shiptank/_names.py` lists them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shiptank._names import *  # noqa: F403
else:
    # Imported on first use, so that `python -m shiptank --help` loads none of them.
    def __getattr__(name: str) -> Any:
        names = importlib.import_module("shiptank._names")
        if name != "__all__" and name not in names.__all__:
            raise AttributeError(f"module 'shiptank' has no attribute '{name}'")
        return getattr(names, name)
