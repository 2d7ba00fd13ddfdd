"""The whole migration. The output folder changes only once every step has passed."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from release.commands.bundle.origin import Origin
from release.commands.bundle.staging import alone_in, check_apart, snapshot, staged
from release.commands.bundle.step_results import (
    StepResult,
    capture_step,
    census_step,
    coverage_step,
    place_step,
    verify_step,
)
from tank.formats.gtest import Filter
from tank.sources.bundles import repeating
from tank.sources.bundles.captures import CENSUS, Captured, Census, read_capture
from tank.sources.bundles.coverage import coverage
from tank.sources.bundles.names import Tier, key_of
from tank.sources.bundles.placing import place
from tank.sources.bundles.tree import cases_in
from tank.sources.bundles.verifying import BundleFault, by_source
from tank.system.errors import FailedError, InputError
from tank.system.files import sha256_json, write_atomic
from tank.system.progress import Progress
from tank.system.text import count, some

CAPTURED = "captured"
_AGAIN = "captured-again"
_OURS = ("staged", "before", "after", "built", "before.json", "after.json")


@dataclass(frozen=True)
class MigrationRequest:
    work: Path
    output: Path
    tier: Tier | None = None
    sample: int | None = None
    seed: int = 0
    unstable: str = ""  # A filter.
    skip_coverage: bool = False


class _Stopped(Exception):
    pass


@dataclass(frozen=True)
class Migration:
    origin: Origin
    request: MigrationRequest
    progress: Progress
    steps: list[StepResult] = field(default_factory=list)

    def perform(self) -> list[StepResult]:
        """The steps that were taken. Only the last can have faults."""
        request = self.request
        check_apart(request.output, *(request.work / name for name in (CAPTURED, _AGAIN, *_OURS)))
        _check_own(request.work)
        with contextlib.suppress(_Stopped), alone_in(request.work):
            with self._step("census"):
                census = self.origin.census()
                self._took(census_step(census))
            _hide_from_git(request)
            with self._step("capture"):
                self.origin.capture(census, request.work / CAPTURED)
                captured = read_capture(request.work / CAPTURED)
                self._took(capture_step(census, captured))
            with staged(request.output, request.work / "staged") as top:
                self._prove(census, captured, top)
        return self.steps

    def _prove(self, census: Census, captured: Sequence[Captured], top: Path) -> None:
        request, origin = self.request, self.origin
        with self._step("place"):
            self._took(place_step(place(captured, top, request.tier), top))
            files, placed = snapshot(top), cases_in(top)
        with self._step("verify"):
            self._took(verify_step(census, captured, placed))
        names, homes = self._sample(census, captured), by_source(placed)
        cases = [home for name in names for home in homes[key_of(name)]]
        with self._step("load"):
            faults = origin.load(top, cases, request.work, last=request.skip_coverage)
            self._took(StepResult("load", self._share(len(names), census), faults))
        with self._step("repeat"):
            self._took(self._repeat(census, captured, top, files))
        if request.skip_coverage:
            self._took(StepResult("coverage", "skipped, so nothing shows that the bundles pass"))
            return
        with self._step("coverage"):
            before, after = origin.before_and_after(names, top, cases, request.work)
            self._took(coverage_step(coverage(before, after, cases)))

    def _repeat(
        self, census: Census, first: Sequence[Captured], top: Path, files: dict[str, str]
    ) -> StepResult:
        """`files` is how the bundles stood before they were loaded."""
        work, excuse = self.request.work, Filter(self.request.unstable)
        self.origin.capture(census, work / _AGAIN, afresh=True)
        second = read_capture(work / _AGAIN)
        spelt = {key_of(name): name for name in census.cases}
        differing = repeating.differing_cases(first, second, spelt)
        excused = [fault.case for fault in differing if excuse(fault.case)]
        faults = [fault for fault in differing if fault.case not in excused]
        if not faults:
            keys = set(map(key_of, excused))
            place([c for c in second if key_of(c.name) not in keys], top, self.request.tier)
            faults = repeating.differing_files(files, snapshot(top))
        said = f"not deterministic at their source: {some(excused, 20)}" if excused else "no change"
        remedy = "Seed what varies, or keep its first capture with --unstable." if differing else ""
        return StepResult("repeat", said, faults, {"unstable": excused}, remedy)

    def _sample(self, census: Census, captured: Sequence[Captured]) -> list[str]:
        """By a hash of each name, so that a seed means one sample on every host and Python."""
        if self.request.sample is None:
            return list(census.cases)
        skipped = {case.name for case in captured if case.is_skipped}
        able = (name for name in census.cases if name not in skipped)
        ranked = sorted(able, key=lambda name: sha256_json([self.request.seed, name]))
        return sorted(ranked[: self.request.sample])

    def _share(self, taken: int, census: Census) -> str:
        if self.request.sample is None:
            return count(taken, "case")
        return f"a sample of {taken} of {len(census.cases)}, with seed {self.request.seed}"

    @contextlib.contextmanager
    def _step(self, name: str) -> Iterator[None]:
        try:
            with self.progress.step(name):
                yield
        except FailedError as error:
            self._took(StepResult(name, "", [BundleFault("", str(error))]))

    def _took(self, step: StepResult) -> None:
        self.steps.append(step)
        if step.faults:
            raise _Stopped


def _check_own(work: Path) -> None:
    """A migration replaces these, so they must be an earlier one's."""
    found = [name for name in _OURS if (work / name).exists()]
    if found and not (work / CAPTURED / CENSUS).is_file():
        raise InputError(f"{work} holds {some(found)}, from no migration. Name a new WORK_DIR.")


def _hide_from_git(request: MigrationRequest) -> None:
    """A dirty tree would keep the next night unreleased. A folder of the user's stays in view."""
    work = request.work.resolve()
    if not (any(work.glob("*")) or request.output.resolve().is_relative_to(work)):
        write_atomic(work / ".gitignore", "*\n")
