"""Records which of the backend's own distributions have had code loaded."""

import os
import sys
from importlib import metadata


class Provenance:
    def __init__(self, own: list[str]) -> None:
        # What a .pth file imported at start-up was not loaded by the tank.
        self._seen = set(sys.modules)
        self._loaded: set[str] = set()
        self._owners: dict[str, str] = {}
        for name in own:
            distribution = metadata.distribution(name)
            site = os.path.realpath(str(distribution.locate_file("")))
            for file in distribution.files or ():
                self._owners[os.path.normpath(f"{site}/{file}")] = name

    def credit(self, file: str) -> None:
        """For a file that worked without being imported here: a tool, or a cached compiler."""
        if owner := self._owners.get(os.path.realpath(file)):
            self._loaded.add(owner)

    def loaded(self) -> list[str]:
        for name, module in list(sys.modules.items()):
            if name not in self._seen:
                self._seen.add(name)
                # Through __dict__, since a lazy module would import itself when asked.
                file = getattr(module, "__dict__", {}).get("__file__")
                if isinstance(file, str):
                    self.credit(file)
        return sorted(self._loaded)
