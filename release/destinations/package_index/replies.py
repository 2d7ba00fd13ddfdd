"""Requests to an index, and its refusals as our errors."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from tank.system.errors import InputError, ShiptankError
from tank.system.http import TIMEOUT
from tank.system.retry import TransientError
from tank.system.secrets import mask


class _TimedAdapter(HTTPAdapter):
    """twine gives its uploads no time limit."""

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        return super().send(request, *arguments, **{**options, "timeout": TIMEOUT})


def prepared(session: requests.Session) -> requests.Session:
    for scheme in ("http://", "https://"):
        session.mount(scheme, _TimedAdapter())
    session.verify = os.environ.get("TWINE_CERT") or True
    return session


@contextlib.contextmanager
def reaching(name: str) -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        if isinstance(error, ValueError):
            raise InputError(f"{name} is not an HTTP address. Correct it.") from error
        raise TransientError(mask(f"cannot reach {name}: {error}. Try again later.")) from error


def is_transient(reply: requests.Response) -> bool:
    return reply.status_code in (408, 429) or reply.status_code >= 500


def refusal(name: str, reply: requests.Response, remedy: str) -> ShiptankError:
    # Masked before it is cut, or half a token could remain.
    page = re.sub(r"(?s)<(style|head)\b.*?</\1>|<[^>]*>", " ", mask(reply.text[:8000]))
    words = " ".join(page.split())[:300]
    said = mask(f"{name} answered {reply.status_code} {reply.reason}") + f" ({words})" * bool(words)
    if is_transient(reply):
        after = reply.headers.get("Retry-After", "")
        return TransientError(
            f"{said}. Try again later.", int(after) if after.isdecimal() else None
        )
    return InputError(f"{said}. {remedy}")
