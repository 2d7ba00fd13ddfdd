"""Asks IREE's dashboard for a build's results."""

from tank.formats.google_benchmark import Timing
from tank.formats.iree_benchmarks import DashboardBuild
from tank.system.documents import explain
from tank.system.errors import InputError
from tank.system.http import get

VARIABLE = "IREE_DASHBOARD_URL"


def ask_dashboard(url: str, project: str, build: int, names: set[str]) -> dict[str, Timing]:
    address = f"{url.rstrip('/')}/apis/getBuild"
    remedy = f"Check {VARIABLE} and --dashboard-project."
    reply = get(address, remedy, json={"projectId": project, "buildId": build}).content
    try:
        return {t.name: t for t in DashboardBuild.model_validate_json(reply).timings(names)}
    except ValueError as error:
        raise InputError(
            f"{address} does not answer as IREE's dashboard does ({explain(error)}). "
            f"Check {VARIABLE}."
        ) from None
