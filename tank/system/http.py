"""HTTP requests with our errors, and downloads that resume."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from tank.system import offline
from tank.system.errors import InputError, RefusedError
from tank.system.partial_download import PartialDownload
from tank.system.retry import TransientError, retrying, retrying_transfer, transient_error
from tank.system.secrets import mask

TIMEOUT = (15, 120)  # Seconds to connect, and seconds in which no byte moves.
_CHUNK = 2**16  # What a broken connection can lose.


class SlowLinkAdapter(HTTPAdapter):
    """Sends a body of any size over a link of any speed, so long as its bytes keep moving.

    urllib3 would give a whole body only as long as it gives a connection to open.
    """

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        pool.ConnectionCls = _sending_in_pieces(type(pool).ConnectionCls)
        return pool


@functools.cache
def _sending_in_pieces(connection_class: Any) -> Any:
    """The class depends on the scheme, and on the kind of proxy."""

    def send(self: Any, data: bytes) -> None:
        if self.sock is None:
            self.connect()
        self.sock.settimeout(TIMEOUT[1])
        view = memoryview(data)
        for start in range(0, len(view), _CHUNK):
            connection_class.send(self, view[start : start + _CHUNK])

    return type(connection_class.__name__, (connection_class,), {"send": send})


def for_uploads(session: requests.Session) -> requests.Session:
    for scheme in ("http://", "https://"):
        session.mount(scheme, SlowLinkAdapter())
    return session


@contextlib.contextmanager
def reaching(name: str) -> Iterator[None]:
    """Turns the errors of `requests` into ours. `name` is the server's name in messages."""
    try:
        yield
    except requests.RequestException as error:
        if isinstance(error, ValueError):
            raise InputError(f"{name} is not an HTTP address. Fix it.") from error
        raise TransientError(mask(f"cannot reach {name}: {error}. Try again later.")) from error


def raise_for_status(name: str, reply: requests.Response, remedy: str) -> None:
    if not reply.ok:
        status = reply.status_code
        message = f"{name} answered {status} {reply.reason}."
        transient = transient_error(status, message, reply.headers)
        raise transient or RefusedError(f"{message} {remedy}", status)


def get(url: str, remedy: str, **options: Any) -> requests.Response:
    """With retries. `remedy` ends the message of a refusal."""

    def attempt() -> requests.Response:
        with reaching(url):
            reply = requests.get(url, timeout=TIMEOUT, **options)
        raise_for_status(url, reply, remedy)
        return reply

    return retrying(attempt)


def bearer_auth(token: str | None) -> Callable[[Any], Any] | None:
    """A plain header would lose to ~/.netrc. requests drops this on a redirect to another host."""

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    return authorize if token else None


def download(url: str, path: Path, token: str | None = None) -> None:
    """Goes on with `path` if an earlier call left it unfinished, and the origin is unchanged."""
    partial = PartialDownload(path, url.partition("?")[0])
    offline.refuse_download(partial.shown)
    retrying_transfer(
        lambda: _attempt(url, partial, token), lambda: partial.size if partial.validator else 0
    )
    partial.finish()


def _attempt(url: str, partial: PartialDownload, token: str | None) -> None:
    headers = {"Accept-Encoding": "identity"}
    if validator := partial.validator:
        headers |= {"Range": f"bytes={partial.size}-", "If-Range": validator}
    auth = bearer_auth(token)
    with (
        reaching(url),
        requests.get(url, headers=headers, auth=auth, stream=True, timeout=TIMEOUT) as reply,
    ):
        total = _accept(url, reply, partial)
        partial.append(reply.iter_content(_CHUNK), total)
    if total is not None and partial.size != total:
        raise TransientError(f"{url} sent {partial.size} of {total} bytes. Try again later.")


def _accept(url: str, reply: requests.Response, partial: PartialDownload) -> int | None:
    """Readies `partial` for the reply's body, and returns the whole file's size if that is told."""
    if reply.status_code in (206, 416):
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
        # Some servers honour Range and ignore If-Range.
        if span and int(span[1]) == partial.size and _validator(reply) == partial.validator:
            return int(span[2])
        partial.start_over()
        raise TransientError(f"{url} cannot resume the download. Try again later.", 0)
    raise_for_status(url, reply, "Check the address and its credentials.")
    partial.start_over(_validator(reply))
    length = reply.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() and not _is_encoded(reply) else None


def _validator(reply: requests.Response) -> str | None:
    """If-Range takes no weak tag, and ranges count encoded bytes, which we do not keep."""
    tag = reply.headers.get("ETag", "")
    found = tag if tag and not tag.startswith("W/") else reply.headers.get("Last-Modified")
    return None if _is_encoded(reply) else found


def _is_encoded(reply: requests.Response) -> bool:
    return reply.headers.get("Content-Encoding", "identity") != "identity"
