"""Requests to an index, and its refusals as our errors."""

import os
import re
from typing import Any

import requests

from tank.system.errors import InputError, ShiptankError
from tank.system.http import TIMEOUT, SlowLinkAdapter
from tank.system.retry import transient_error
from tank.system.secrets import mask


class _TimedAdapter(SlowLinkAdapter):
    """twine gives its uploads no time limit."""

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        return super().send(request, *arguments, **{**options, "timeout": TIMEOUT})


def prepared(session: requests.Session) -> requests.Session:
    for scheme in ("http://", "https://"):
        session.mount(scheme, _TimedAdapter())
    session.verify = os.environ.get("TWINE_CERT") or True
    return session


def refusal(name: str, reply: requests.Response, remedy: str) -> ShiptankError:
    # Masked before it is cut, or half a token could remain.
    page = re.sub(r"(?s)<(style|head)\b.*?</\1>|<[^>]*>", " ", mask(reply.text[:8000]))
    words = " ".join(page.split())[:300]
    message = mask(f"{name} answered {reply.status_code} {reply.reason}")
    message += f" ({words})." if words else "."
    transient = transient_error(reply.status_code, message, reply.headers)
    return transient or InputError(f"{message} {remedy}")
