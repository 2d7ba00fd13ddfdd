"""Downloads that go on from where they broke off."""

import re
from pathlib import Path

import requests

from tank.system import offline
from tank.system.errors import InputError, RefusedError
from tank.system.partial import Partial
from tank.system.retry import TransientError, retrying

TIMEOUT = (15, 120)
_CHUNK = 2**16  # What a broken connection can lose.


def download(url: str, path: Path, token: str | None = None) -> None:
    """Goes on with `path` if an earlier call left it unfinished, and the origin is unchanged."""
    partial, furthest = Partial(path, url.partition("?")[0]), 0
    offline.refuse_download(partial.shown)
    while True:
        try:
            retrying(lambda: _attempt(url, partial, token))
        except TransientError:
            # A long download may break any number of times, so long as it gets further.
            if not partial.validator or partial.size <= furthest:
                raise
            furthest = partial.size
        else:
            return partial.finish()


def _attempt(url: str, partial: Partial, token: str | None) -> None:
    def authorized(request: requests.PreparedRequest) -> requests.PreparedRequest:
        # As a header it would lose to ~/.netrc. requests drops it on a redirect to another host.
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    headers = {"Accept-Encoding": "identity"}
    if validator := partial.validator:
        headers |= {"Range": f"bytes={partial.size}-", "If-Range": validator}
    try:
        with requests.get(
            url, headers=headers, auth=authorized if token else None, stream=True, timeout=TIMEOUT
        ) as reply:
            total = _accept(url, reply, partial)
            partial.append(reply.iter_content(_CHUNK), total)
    except requests.RequestException as error:
        if isinstance(error, ValueError):
            raise InputError(f"{url} is not an HTTP address. Correct it.") from error
        raise TransientError(f"cannot download {url}: {error}. Try again later.") from error
    if total is not None and partial.size != total:
        raise TransientError(f"{url} sent {partial.size} of {total} bytes. Try again later.")


def _accept(url: str, reply: requests.Response, partial: Partial) -> int | None:
    """Readies `partial` for the reply's body, and returns the whole file's size if that is told."""
    status, answer = reply.status_code, f"{url} answered {reply.status_code} {reply.reason}."
    if status in (408, 429) or status >= 500:
        after = reply.headers.get("Retry-After", "")
        raise TransientError(
            f"{answer} Try again later.", int(after) if after.isdecimal() else None
        )
    if status in (206, 416):
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
        # Some servers honour Range and ignore If-Range.
        if span and int(span[1]) == partial.size and _validator(reply) == partial.validator:
            return int(span[2])
        partial.start_over()
        raise TransientError(f"{answer} It cannot resume the download. Try again later.", 0)
    if not reply.ok:
        raise RefusedError(f"{answer} Check the address and its credentials.", status)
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
