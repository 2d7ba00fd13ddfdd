"""The address of a store in a cloud, and how it says to sign in."""

import os
import re
from dataclasses import dataclass

from tank.system import secrets
from tank.system.errors import InputError

FORMS = {
    "gs": "gs://bucket/prefix",
    "az": "az://account/container/prefix",
    "s3": "s3://bucket/prefix",
}
_BUCKET = r"[a-z0-9][a-z0-9._-]*"
_TOPS = {"gs": _BUCKET, "az": r"[a-z0-9]+/[a-z0-9$][a-z0-9-]*", "s3": _BUCKET}
_SIGN_IN = r"anonymous|credential=[A-Za-z_][A-Za-z0-9_]*"
_LOCATION = r"region=[A-Za-z0-9-]+|endpoint=https?://[A-Za-z0-9.:\[\]-]+(/[\w./-]*)?"


@dataclass(frozen=True)
class CloudAddress:
    scheme: str
    top: str  # A bucket, or account/container.
    prefix: str
    variable: str | None = None  # The one that holds the credential.
    anonymous: bool = False
    endpoint: str | None = None  # This and the region are for S3 alone.
    region: str | None = None

    @staticmethod
    def parse(address: str) -> "CloudAddress":
        # What follows the ? is never repeated in an error, since it may be a pasted secret.
        place, _, query = address.partition("?")
        scheme, _, path = place.partition("://")
        shown = secrets.mask(place)
        found = re.fullmatch(rf"({_TOPS[scheme]})(/.*)?", path)
        if found is None or {".", ".."} & {*path.split("/")}:
            raise InputError(f"{shown} is not a store's address. Write it as {FORMS[scheme]}.")
        options = _options(scheme, query, shown)
        return CloudAddress(
            scheme,
            found[1],
            prefix="/".join(filter(None, (found[2] or "").split("/"))),
            variable=options.get("credential"),
            anonymous="anonymous" in options,
            endpoint=options.get("endpoint"),
            region=options.get("region"),
        )

    def __str__(self) -> str:
        return f"{self.scheme}://{self.top}/{self.prefix}".rstrip("/")

    def credential(self) -> str | None:
        if self.variable is None:
            return None
        if not (value := os.environ.get(self.variable, "").strip()):
            name = secrets.mask(self.variable)
            raise InputError(f"{self} needs the variable {name}. Set it, and run again.")
        return secrets.register(value)


def _options(scheme: str, query: str, shown: str) -> dict[str, str]:
    words = query.split("&") if query else []
    allowed = f"{_SIGN_IN}|{_LOCATION}" if scheme == "s3" else _SIGN_IN
    options = {word.partition("=")[0]: word.partition("=")[2] for word in words}
    is_ambiguous = len(options) < len(words) or {"anonymous", "credential"} <= options.keys()
    if is_ambiguous or not all(re.fullmatch(allowed, word) for word in words):
        more = (
            " with endpoint=https://HOST and region=REGION joined by &," if scheme == "s3" else ""
        )
        raise InputError(
            f"{shown} may end in ?anonymous or ?credential=VARIABLE,{more} and in nothing else. "
            "Give the variable's name, without ${}."
        )
    return options
