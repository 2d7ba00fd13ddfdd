"""Coverage: whatever passed before the migration must pass as a bundle."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tank.formats import gtest
from tank.sources.bundles.names import key_of
from tank.sources.bundles.tree import Placed
from tank.sources.bundles.verifying import BundleFault, by_source


@dataclass(frozen=True)
class Showing:
    """How one test did on one lane. GoogleTest knows no lanes."""

    name: str
    lane: str = ""
    trouble: str | None = None  # None if it passed.

    @staticmethod
    def told(name: str, lane: str, trouble: str | None, message: str) -> "Showing":
        gist = " ".join(message.split())[:200]
        return Showing(name, lane, f"{trouble}: {gist}" if trouble and gist else trouble)

    @staticmethod
    def of(entry: gtest.TestResult) -> "Showing":
        trouble = {"passed": None, "failed": "fails", "skipped": "is skipped"}[entry.ending]
        return Showing.told(entry.name, "", trouble, entry.message)


@dataclass(frozen=True)
class MigrationCoverage:
    tried: int
    passed_before: int
    faults: tuple[BundleFault, ...]


def coverage(
    before: Sequence[Showing], after: Iterable[Showing], placed: Iterable[Placed]
) -> MigrationCoverage:
    """A test that has a bundle is judged by it, even where the old test still runs and passes."""
    passed = [showing for showing in before if showing.trouble is None]
    if not passed:
        empty = BundleFault("", "no case passed before, so the baseline could show no loss")
        return MigrationCoverage(len(before), 0, (empty,))
    homes = by_source(placed)
    now: dict[str, list[Showing]] = {}
    for showing in after:
        now.setdefault(showing.name, []).append(showing)
    faults = []
    for old in passed:
        names = [home.name for home in homes.get(key_of(old.name), [])] or [old.name]
        if loss := next(filter(None, (_loss(old, name, now) for name in names)), None):
            faults.append(BundleFault(old.name, f"passed before{_on(old.lane)}; {loss}"))
    return MigrationCoverage(len(before), len(passed), tuple(faults))


def _loss(old: Showing, name: str, now: Mapping[str, list[Showing]]) -> str | None:
    found = [
        new for new in now.get(name, []) if not (old.lane and new.lane and old.lane != new.lane)
    ]
    called = "it" if name == old.name else name
    if not found:
        return f"now {called} was not run"
    return next((f"now {called} {new.trouble}" for new in found if new.trouble), None)


def _on(lane: str) -> str:
    return f" on {lane}" if lane else ""
