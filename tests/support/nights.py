"""Made-up nights, for the history and the dashboard."""

from datetime import UTC, datetime, timedelta

from tank.history.index import HistoryIndex
from tank.history.records import Inputs, Record, Row
from tank.model.lock import Lock, Pin
from tank.model.result import Stage, Status
from tank.model.verdict import Outcome
from tank.reports.site.update import update_site
from tank.system.stores.folder import FolderStore

CPU, A100 = "iree/cpu", "iree/a100"
START = datetime(2026, 1, 1, 5, tzinfo=UTC)


def version(day):
    return f"{START + timedelta(days=day):%Y%m%d}.1"


def passing(case, lane=CPU, **more):
    return Row(lane=lane, case=case, outcome=Outcome.PASSED, status=Status.PASS, **more)


def failing(case, lane=CPU, **more):
    row = Row(lane=lane, case=case, outcome=Outcome.FAILED, status=Status.FAIL, stage=Stage.COMPILE)
    return row.with_(**more)


def missing(case, lane=CPU):
    return Row(lane=lane, case=case, outcome=Outcome.MISSING)


def night(day, rows, compiler="3.0", hours=0, reasons=None):
    """The record of an attempt, made `hours` after that day's first."""
    if reasons is None:
        reasons = [f"{r.case} failed on {r.lane}" for r in rows if r.outcome is Outcome.FAILED][:3]
    lock = Lock(python="3.11", wanted=(), pins=(Pin(name="compiler", version=compiler),))
    return Record(
        inputs=Inputs(
            version=version(day), channel="nightly", commit="c" * 40, locks={"iree": (lock,)}
        ),
        recorded=START + timedelta(days=day, hours=hours),
        verdict="blocked" if reasons else "passed",
        reasons=reasons,
        waivers=(),
        rows=rows,
    )


def failing_since(history, path, day):
    with HistoryIndex(history, path) as index:
        return index.failing_since(CPU, "s/a", version(day))


def write_site(history, site, name="demo"):
    with HistoryIndex(history, history.store.root.with_name("index.sqlite")) as index:
        return update_site(index, site, name)


class WatchedStore(FolderStore):
    def __init__(self, root):
        super().__init__(root)
        self.opened, self.written = [], []

    def open(self, key):
        stream = super().open(key)
        self.opened.append(key)
        return stream

    def put(self, key, content, **options):
        super().put(key, content, **options)
        self.written.append(key)
