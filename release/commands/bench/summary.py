"""The Markdown of the comment, and of the full tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from release.commands.bench.changes import BenchmarkChange, Changes, Kind
from tank.reports import markdown as md
from tank.system.secrets import mask
from tank.system.text import count

_TOP = 3
_LONGEST = 300  # Of any one text from outside, so that the top rows always fit.
_TITLES = {
    Kind.FAILED: "Failed Benchmarks",
    Kind.REGRESSED: "Regressed Benchmarks",
    Kind.IMPROVED: "Improved Benchmarks",
    Kind.RAW: "Raw Benchmarks",
    Kind.SIMILAR: "Similar Benchmarks",
    Kind.MISSING: "Only in the Base",
}
_COUNTED = {Kind.RAW: "without a base", Kind.MISSING: "only in the base"}
_ABBREVIATED = (Kind.FAILED, Kind.REGRESSED, Kind.IMPROVED, Kind.RAW)
_FOLD = "<details>\n<summary>Full tables</summary>\n\n{}\n\n</details>\n"


@dataclass(frozen=True)
class BenchmarkSummary:
    title: str
    changes: Changes
    commit: str | None = None
    base: str | None = None  # In words.
    build: str | None = None  # Its number.
    build_url: str | None = None
    notes: tuple[str, ...] = ()

    def counts(self) -> str:
        some = ((kind, len(found)) for kind, found in self.changes.items() if found)
        return ", ".join(f"{number} {_COUNTED.get(kind, kind)}" for kind, number in some)

    def full(self) -> str:
        return md.document(*self._head("Full Benchmark Summary"), *self._tables())

    def pointing_to(self, place: str) -> str:
        """The comment, when the full tables are elsewhere. `place` is Markdown."""
        return md.document(self._abbreviated(), f"Full tables: {place}")

    def with_tables(self, room: int) -> str:
        """The comment, with as much of the full tables as fits in `room` bytes."""
        top = self._abbreviated()
        if all(len(found) <= _TOP * (kind in _ABBREVIATED) for kind, found in self.changes.items()):
            return md.document(top)
        tables = "\n\n".join(self._tables())
        if len((whole := f"{top}\n\n{_FOLD.format(tables)}").encode()) <= room:
            return whole
        said = "Cut to fit. `--tables-store` keeps the full tables."
        room -= len(f"{top}\n\n{_FOLD.format(said)}\n\n".encode())
        lines = tables.encode()[: max(room, 0)].decode(errors="ignore").split("\n")[:-1]
        while lines and not (lines[-1].startswith("| ") and lines[-2].startswith("| ")):
            lines.pop()
        kept = "\n".join(lines)
        return f"{top}\n\n{_FOLD.format(md.document(kept, said).rstrip())}"

    def _head(self, title: str) -> list[str]:
        about = [f"Commit {_text(self.commit)}"] if self.commit else []
        about += [f"Base: {_text(self.base)}"] if self.base else []
        build = f"Build {self.build or ''}".strip()
        if self.build_url or self.build:
            about.append(link(build, self.build_url) if self.build_url else _text(build))
        notes = md.bullets(_short(mask(note)) for note in self.notes)
        return [f"## {_text(title)}", " · ".join(about), f"**{self.counts()}**", notes]

    def _abbreviated(self) -> str:
        parts = self._head(self.title)
        for kind in (kind for kind in _ABBREVIATED if self.changes[kind]):
            found = self.changes[kind]
            parts += [f"### {_TITLES[kind]}", _table(found[:_TOP], whole_names=False)]
            if len(found) > _TOP:
                parts.append(f"Top {_TOP} of {count(len(found), 'benchmark')}.")
        return md.document(*parts).rstrip()

    def _tables(self) -> list[str]:
        filled = ((kind, found) for kind, found in self.changes.items() if found)
        return [f"### {_TITLES[kind]}\n\n{_table(found)}" for kind, found in filled]


def link(text: str, url: str) -> str:
    return f"[{_text(text)}]({quote(mask(url), safe=':/?&=#%+,;~@')[:2000]})"


def milliseconds(value: float | None) -> str:
    """Four digits or more, and never an exponent."""
    if not value:
        return "" if value is None else "0"
    decimals = min(max(3 - math.floor(math.log10(value)), 1), 12)
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def _table(found: Sequence[BenchmarkChange], *, whole_names: bool = True) -> str:
    rows = [_cells(change) for change in found]
    names = (c.timing.name if whole_names else _short(c.timing.name) for c in found)
    return md.table(
        ("Benchmark", *rows[0]),
        ((name, *row.values()) for name, row in zip(names, rows, strict=True)),
    )


def _cells(change: BenchmarkChange) -> dict[str, str]:
    timing = change.timing
    if change.kind is Kind.FAILED:
        return {"Error": _short(timing.error)}
    cells = {
        "Mean (ms)": milliseconds(timing.mean),
        "Median (ms)": milliseconds(timing.median),
        "Std. dev. (ms)": milliseconds(timing.stddev),
    }
    if change.fraction is None:
        return cells
    arrow = "↑" if change.fraction > 0 else "↓" if change.fraction < 0 else ""
    of = " (median)" if timing.by == "median" else ""
    return {
        "Change": f"{abs(change.fraction):.2%}{arrow}{of}",
        "Limit": str(change.limit),
        "Base (ms)": milliseconds(change.base),
        **cells,
    }


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def _text(text: str) -> str:
    return md.text(_short(mask(text)))
