"""Downloads, with retries for the failures that pass."""

from pathlib import Path

import requests
import tenacity

from tank.system.errors import InputError, UnavailableError

TIMEOUT = (15, 120)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(UnavailableError),
    stop=tenacity.stop_after_attempt(4),
    wait=tenacity.wait_exponential(multiplier=0.5),
    reraise=True,
)
def download(url: str, path: Path) -> None:
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as reply:
            answer = f"{url} answered {reply.status_code} {reply.reason}."
            if reply.status_code in (408, 429) or reply.status_code >= 500:
                raise UnavailableError(f"{answer} Try again later.")
            if not reply.ok:
                raise InputError(f"{answer} Check the address and its credentials.")
            with path.open("wb") as file:
                file.writelines(reply.iter_content(2**20))
    except requests.RequestException as error:
        if isinstance(error, ValueError):
            raise InputError(f"{url} is not an HTTP address. Correct it.") from error
        raise UnavailableError(f"cannot download {url}: {error}. Try again later.") from error
