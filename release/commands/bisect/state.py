"""What has been tried so far, and what that leaves. At any moment it is a true answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from release.commands.bisect.points import Point, Reading
from release.commands.bisect.search import Window, mark_of, narrow
from tank.model.plan import KnownFailure
from tank.model.result import Attempt, Stage
from tank.reports.causes import gist
from tank.reports.diagnosis import Candidate, Conclusion, Culprit, Mark, Tried

Line = Sequence[tuple[Point, Candidate]]  # From a good point to a bad one.


class NoAnswerError(Exception):
    def __init__(self, conclusion: Conclusion, why: str) -> None:
        super().__init__(why)
        self.conclusion = conclusion


@dataclass
class BisectState:
    read: Callable[[Point], Reading]
    tell: Callable[[Tried], None]
    known: KnownFailure | None = None
    symptom: Stage | None = None
    tried: list[Tried] = field(default_factory=list)
    readings: dict[Point, Reading] = field(default_factory=dict)
    found: list[Culprit] = field(default_factory=list)
    so_far: Culprit | None = None  # Of the search that is going on.

    def mark(self, point: Point) -> Mark:
        if point not in self.readings:
            self.readings[point] = self._tried(point, str(point))
        return self._mark_of(self.readings[point])

    def said(self, point: Point) -> str:
        return _said(self.readings[point].attempt)

    def start_from(self, bad: Point) -> None:
        """Raises unless it fails. How it does is what every other point is held against."""
        mark = self.mark(bad)
        if mark is Mark.GOOD:
            raise NoAnswerError(
                Conclusion.PASSES,
                f"it passes here, at the bad end ({bad}). If it failed with just these, "
                "it is flaky, or the fault lies with the host.",
            )
        if mark is Mark.SKIP:
            why = f"the bad end ({bad}) cannot be tried: {self.said(bad)}"
            raise NoAnswerError(Conclusion.UNFINISHED, why)
        self.symptom = self.readings[bad].attempt.stage

    def search(
        self, line: Line, like: Callable[[Candidate, tuple[Candidate, ...]], Culprit]
    ) -> Window:
        """`like` makes a culprit of the last good candidate and the suspects."""
        for window in narrow(len(line), lambda index: self.mark(line[index][0])):
            culprit = like(line[window.good][1], tuple(line[k][1] for k in window.suspects))
            self.so_far = replace(culprit, error=self.said(line[window.bad][0]))
        return window

    def conclude(self, good: Point, bad: Point, notes: Sequence[str]) -> None:
        """Tries both sides once more, since one wrong reading leads a search anywhere."""
        for point in (bad, good):
            again = self._mark_of(self._tried(point, f"{point}, again"))
            if again is not self.mark(point):
                self.so_far = None
                raise NoAnswerError(
                    Conclusion.FLAKY,
                    f"it is flaky: {point} was {self.mark(point)}, and then {again}. "
                    "No search can be trusted. `retries` may steady it.",
                )
        assert self.so_far is not None
        self.found.append(replace(self.so_far, notes=tuple(notes)))
        self.so_far = None

    def _tried(self, point: Point, what: str) -> Reading:
        reading = self.read(point)
        self.tried.append(Tried(what, self._mark_of(reading), _said(reading.attempt)))
        self.tell(self.tried[-1])
        return reading

    def _mark_of(self, reading: Reading) -> Mark:
        return mark_of(reading.attempt, self.symptom, self.known)


def _said(attempt: Attempt) -> str:
    message = gist(attempt.message)
    return f"{attempt.stage}: {message}" if attempt.stage else message
