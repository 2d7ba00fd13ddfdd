"""Asks IREE's dashboard for a build's results."""

import requests

from tank.formats.google_benchmark import Timing
from tank.formats.iree_benchmarks import DashboardBuild
from tank.system.documents import explain
from tank.system.errors import InputError
from tank.system.http import TIMEOUT
from tank.system.retry import TransientError, retrying

VARIABLE = "IREE_DASHBOARD_URL"


def ask_dashboard(url: str, project: str, build: int, names: set[str]) -> dict[str, Timing]:
    address = f"{url.rstrip('/')}/apis/getBuild"
    reply = retrying(lambda: _get(address, {"projectId": project, "buildId": build}))
    try:
        return {t.name: t for t in DashboardBuild.model_validate_json(reply).timings(names)}
    except ValueError as error:
        raise InputError(
            f"{address} does not answer as IREE's dashboard does ({explain(error)}). "
            f"Check {VARIABLE}."
        ) from None


def _get(address: str, body: dict[str, str | int]) -> bytes:
    try:
        reply = requests.get(address, json=body, timeout=TIMEOUT)
    except requests.RequestException as error:
        if isinstance(error, ValueError):
            raise InputError(f"{address} is not an HTTP address. Correct {VARIABLE}.") from None
        raise TransientError(
            f"{address} failed with {type(error).__name__}. Try again later."
        ) from None
    answer = f"{address} answered {reply.status_code} {reply.reason}."
    if reply.status_code in (408, 429) or reply.status_code >= 500:
        raise TransientError(f"{answer} Try again later.")
    if not reply.ok:
        raise InputError(f"{answer} Check {VARIABLE} and --dashboard-project.")
    return reply.content
