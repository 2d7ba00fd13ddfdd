"""Addresses in settings, which name their credentials as ${VARIABLE} and never hold them."""

import os
import re
from pathlib import Path

from tank.system import secrets
from tank.system.errors import InputError

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_LITERAL_PASSWORD = re.compile(r"://[^/\s:@]*:(?!\$\{)[^/\s@]+@")


def is_url(address: str) -> bool:
    return re.match(r"[a-z][a-z0-9+.-]*://", address, re.I) is not None


def without_password(address: str) -> str:
    """A settings validator: addresses are copied into plans and releases."""
    if _LITERAL_PASSWORD.search(address):
        raise ValueError("holds a password. Put it in a variable, and write ${VARIABLE} here")
    return address


def without_token(address: str) -> str:
    """A settings validator, for a token before an @ or in a query."""
    if any(secrets.credentials_in(address)):
        raise ValueError("holds a token. Put it in a variable, and write ${VARIABLE} here")
    return address


def expand(address: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise InputError(f"{address} needs the variable {found[1]}. Set it, and run again.")
        # What stands before an @ or in a query is a credential; a host or a folder is not.
        hidden = "@" in address[found.end() :] or "?" in address[: found.start()]
        return secrets.register(os.environ[found[1]]) if hidden else os.environ[found[1]]

    return _VARIABLE.sub(value, address)


def locate(address: str, root: Path) -> str:
    """A URL as it is, or a path made absolute against `root`."""
    address = expand(address)
    return address if is_url(address) else str(root / Path(address).expanduser())
