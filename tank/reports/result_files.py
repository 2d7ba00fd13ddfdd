"""Reads a file of results, telling its format by its content."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, FiniteFloat

from tank.formats import e2eshark_reading as e2eshark
from tank.formats.e2eshark import Entry, Time
from tank.history.records import Record
from tank.model.result import Result, Stage, Status
from tank.model.verdict import Outcome
from tank.reports.merging import badness
from tank.reports.results import Key, Results
from tank.system.documents import Document, Value
from tank.system.errors import InputError
from tank.system.text import read_text

_RESULT_LINE = re.compile(r'\s*\{ ?"format": ?\d+, ?"suite":')


class _Timing(Value):
    median_ms: FiniteFloat | None = None
    error: str = ""


class _Reported(Value):
    suite: str
    case: str
    backend: str
    target: str
    status: Annotated[
        Status, BeforeValidator(lambda word: Status.PASS if word == Outcome.FLAKY else word)
    ]
    stage: Stage | None = None
    outcome: Outcome | None = None
    message: str = ""
    latency: _Timing | None = None

    @property
    def key(self) -> Key:
        return Key(self.case, self.suite, f"{self.backend}/{self.target}")

    @property
    def entry(self) -> Entry:
        timing = self.latency or _Timing()
        time: Time = timing.median_ms or ("ERROR" if timing.error else None)
        return Entry.ended(self.status, self.stage, self.outcome, self.message, time)


class _Answer(Document):
    """What --json prints, and verdict.json holds."""

    version: str | None = None
    results: tuple[_Reported, ...]


def read_results(path: Path) -> Results:
    text = read_text(path)
    if _RESULT_LINE.match(text):
        return Results(str(path), _worst_of(_result_lines(text, path)))
    if text.lstrip().startswith("{"):
        return _from_json(text, path)
    if e2eshark.is_summary(text):
        return _foreign(e2eshark.from_summary(text, path), path)
    raise _unknown(path) if text.strip() else InputError(f"{path} is empty. Make it again.")


def _from_json(text: str, path: Path) -> Results:
    raw = _parsed(text, path)
    is_ours = isinstance(raw.get("format"), int)
    if is_ours and "results" in raw:
        answer = _Answer.parse(text, path)
        tried = ((r.key, r.entry) for r in answer.results if r.status is not Status.SKIP)
        return Results(str(path), _worst_of(tried), answer.version)
    if is_ours and "rows" in raw:
        return Results.of_record(Record.parse(text, path))
    if raw and not e2eshark.is_json_report(raw):
        raise _unknown(path)
    return _foreign(e2eshark.from_json(raw, path), path)


def _parsed(text: str, path: Path) -> dict[str, Any]:
    def each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f'{path} lists "{twice}" twice. Remove one.')
        return table

    try:
        raw: dict[str, Any] = json.loads(text, object_pairs_hook=each_key_once)
        json.dumps(raw, ensure_ascii=False).encode()  # Half a surrogate pair could not be written.
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged or cut short ({error}). Fetch it, or make it, again."
        ) from error
    return raw


def _result_lines(text: str, path: Path) -> Iterable[tuple[Key, Entry]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            result = Result.parse(line, f"{path}, line {number},")
            last = result.last
            compiled = result.compile_only and last.status is Status.INCOMPLETE and last.code == 1
            outcome = Outcome.COMPILED if compiled else None
            entry = Entry.ended(last.status, last.stage, outcome, last.message)
            yield Key.of(result.id, result.lane), entry


def _worst_of(found: Iterable[tuple[Key, Entry]]) -> dict[Key, Entry]:
    """As at the gate, where several hosts ran one case."""
    entries: dict[Key, Entry] = {}
    for key, entry in found:
        entries[key] = max(entries.get(key, entry), entry, key=badness)
    return entries


def _foreign(entries: dict[str, Entry], path: Path) -> Results:
    return Results(str(path), {Key(name): entry for name, entry in entries.items()})


def _unknown(path: Path) -> InputError:
    return InputError(
        f"{path} is not a report of test results. Give e2eshark's JSON or summary.md; or "
        "shiptank's --json output, verdict.json, results.jsonl or run folder."
    )
