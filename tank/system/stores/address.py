"""The address of a store in a cloud, and how it says to sign in."""

import os
import re
from dataclasses import dataclass

from tank.system import secrets
from tank.system.errors import InputError

FORMS = {"gs": "gs://bucket/prefix", "az": "az://account/container/prefix"}
_TOPS = {"gs": r"[a-z0-9][a-z0-9._-]*", "az": r"[a-z0-9]+/[a-z0-9$][a-z0-9-]*"}


@dataclass(frozen=True)
class CloudAddress:
    scheme: str
    top: str  # A bucket, or account/container.
    prefix: str
    variable: str | None = None  # The one that holds the credential.
    anonymous: bool = False

    @staticmethod
    def parse(address: str) -> "CloudAddress":
        # What follows the ? is never repeated in an error, since it may be a pasted secret.
        place, _, query = address.partition("?")
        scheme, _, path = place.partition("://")
        shown = secrets.mask(place)
        found = re.fullmatch(rf"({_TOPS[scheme]})(/.*)?", path)
        if found is None or {".", ".."} & {*path.split("/")}:
            raise InputError(f"{shown} is not a store's address. Write it as {FORMS[scheme]}.")
        named = re.fullmatch(r"credential=([A-Za-z_][A-Za-z0-9_]*)", query)
        if not named and query not in ("", "anonymous"):
            raise InputError(
                f"{shown} may end in ?anonymous or ?credential=VARIABLE, and in nothing else. "
                "Give the variable's name, without ${}."
            )
        prefix = "/".join(filter(None, (found[2] or "").split("/")))
        variable = named[1] if named else None
        return CloudAddress(scheme, found[1], prefix, variable, query == "anonymous")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.top}/{self.prefix}".rstrip("/")

    def credential(self) -> str | None:
        if self.variable is None:
            return None
        if not (value := os.environ.get(self.variable, "").strip()):
            name = secrets.mask(self.variable)
            raise InputError(f"{self} needs the variable {name}. Set it, and run again.")
        return secrets.register(value)
