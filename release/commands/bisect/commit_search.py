"""Searches the project's commits."""

import functools
from dataclasses import dataclass, replace

from release.checkout.git import Repository
from release.commands.bisect import commits
from release.commands.bisect.points import Code, Dependencies, Point
from release.commands.bisect.releases import upgrades
from release.commands.bisect.state import BisectState, NoAnswerError
from release.commands.bisect.suspects import Edge, require_good
from tank.reports.diagnosis import Candidate, Conclusion, Culprit, Mark


def search_commits(repository: Repository, edge: Edge, state: BisectState) -> None:
    good, bad = edge
    held = bad.dependencies
    if good.dependencies != held:
        held = replace(held, as_asked=True, title="its own dependencies")
    search = _Search(repository, held, state)
    good, bad, notes = search.along(search.start(good, bad), bad)
    state.conclude(good, bad, [*notes, *_besides_the_code(good, bad, state)])


@dataclass(frozen=True)
class _Search:
    repository: Repository
    held: Dependencies
    state: BisectState

    def start(self, good: Point, bad: Point) -> Point:
        """After a force push, or from another branch, that is where the two parted."""
        fork = commits.fork_of(self.repository, good.code.commit, bad.code.commit)
        if fork == good.code.commit:
            return good
        if fork is None:
            remedy = commits.how_to_get(self.repository)
            why = f"no history joins {good.code} to {bad.code}. {remedy}"
            raise NoAnswerError(Conclusion.NO_GOOD_END, why)
        if fork == bad.code.commit:
            why = f"the good commit {good.code} comes after the bad one, {bad.code}."
            raise NoAnswerError(Conclusion.NO_GOOD_END, why)
        hint = f"That is where {good.code} and {bad.code} part, so only the first has the fix."
        require_good(self._at(fork), self.state, hint)
        return self._at(fork)

    def along(self, good: Point, bad: Point) -> tuple[Point, Point, list[str]]:
        """Merges count as single commits at first, since a branch may start from a broken past."""
        between = commits.line_between(self.repository, good.code.commit, bad.code.commit)[1:]
        if not bad.code.dirty:  # Otherwise its commit is a candidate too.
            between = between[:-1]
        points = [good, *map(self._at, between), bad]
        titles = commits.titles(self.repository, [point.code.commit for point in points])
        line = [(point, _candidate(point.code, titles)) for point in points]
        window = self.state.search(line, functools.partial(Culprit, "commit"))
        good, bad = points[window.good], points[window.bad]
        if len(window.suspects) > 1 or bad.code.dirty:
            return good, bad, []
        return self._inside_merge(good, bad)

    def _inside_merge(self, good: Point, merge: Point) -> tuple[Point, Point, list[str]]:
        notes = []
        for tip in commits.parents_of(self.repository, merge.code.commit):
            if tip == good.code.commit:
                continue
            if (mark := self.state.mark(self._at(tip))) is Mark.GOOD:
                notes.append(f"It merges {tip[:10]}, which passes too: they clash.")
                continue
            fork = commits.fork_of(self.repository, good.code.commit, tip)
            start = good if fork == good.code.commit else fork and self._at(fork)
            if mark is Mark.BAD and start and self.state.mark(start) is Mark.GOOD:
                good, bad, notes = self.along(start, self._at(tip))
                return good, bad, [*notes, f"It came in with the merge {merge.code}."]
            notes.append(f"It merges {tip[:10]}, whose branch has no two ends to search between.")
        return good, merge, notes

    def _at(self, commit: str) -> Point:
        return Point(Code(commit), self.held)


def _candidate(code: Code, titles: dict[str, str]) -> Candidate:
    if code.dirty:
        return Candidate("uncommitted", f"the uncommitted changes on top of {code.commit[:10]}")
    return Candidate(code.commit, titles[code.commit])


def _besides_the_code(good: Point, bad: Point, state: BisectState) -> list[str]:
    before, after = state.results[good], state.results[bad]
    changed = [part for part, digest in after.parts.items() if digest != before.parts[part]]
    if before.lock and after.lock:
        changed += map(str, upgrades(before.lock, after.lock))
    return [f"Changed with it: {', '.join(changed)}."] if changed else []
