"""The one place where secrets are taken out of text."""

import json
import os
import re
from urllib.parse import quote, unquote

MASK = "***"
_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSWORD|PASSWD|CREDENTIAL(?!S$)|CONNECTION|WEBHOOK|_KEY$|_PAT$", re.I
)
_USERINFO = re.compile(r"(?<=://)(?!\$\{)[^/\s@]+@(?:[^/\s@\"',?#]*@)*")
_SIGNED = re.compile(
    r"((?:[?&](?:sig|signature|token|access_token|x-goog-signature|x-amz-signature)"
    r"|AccountKey|SharedAccessSignature)=)(?!\$\{)[^&;\s\"']+",
    re.I,
)
_SHORTEST = 8  # Masking "true" or "1" would garble every log.
_registered: set[str] = set()


def register(secret: str) -> str:
    """Has `secret` masked from now on, whatever the variable it came from is called."""
    _registered.add(secret)
    return secret


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def mask(text: str) -> str:
    """`text` without credentials in addresses, or the values of secret variables."""
    known = _registered | {os.environ[name] for name in os.environ if is_secret_name(name)}
    spellings = {spelling for secret in known for spelling in _spellings(secret.strip())}
    for spelling in sorted(spellings, key=lambda spelling: (-len(spelling), spelling)):
        text = text.replace(spelling, MASK)
    return _SIGNED.sub(rf"\1{MASK}", _USERINFO.sub(f"{MASK}@", text))


def _spellings(secret: str) -> set[str]:
    """As it is, in an address, and as Python and JSON print it within quotes."""
    if len(secret) < _SHORTEST:
        return set()
    in_address = quote(secret, safe="", errors="surrogateescape")
    return {secret, in_address, unquote(secret), repr(secret)[1:-1], json.dumps(secret)[1:-1]}
