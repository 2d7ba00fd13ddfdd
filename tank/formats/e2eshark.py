"""e2eshark's reports: its JSON, and its summary.md. They are for reading, and never evidence."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from tank.model.result import Lane, Stage, Status
from tank.model.verdict import Finding, Outcome, Verdict

Time = float | Literal["ERROR"] | None

_LONGEST_NOTE = 200
_MARKUP = re.compile(r"[|<>&\\`*\[\]~$\u200b\x00-\x1f]|[^\S ]|^ | $|(?<= ) ")


class ExitStatus(StrEnum):
    """In rank order: the stage that a test did not get through, or PASS."""

    SETUP = "setup"
    IMPORT_MODEL = "import_model"
    PREPROCESSING = "preprocessing"
    COMPILATION = "compilation"
    CONSTRUCT_INPUTS = "construct_inputs"
    NATIVE_INFERENCE = "native_inference"
    COMPILED_INFERENCE = "compiled_inference"
    BENCHMARK = "benchmark"
    POSTPROCESSING = "postprocessing"
    RESULTS_SUMMARY = "results-summary"
    NUMERICS = "Numerics"
    PASS = "PASS"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {status: rank for rank, status in enumerate(ExitStatus)}

# The rows of a summary, each with the last status that it takes in.
_GROUPS = {
    "Setup": ExitStatus.SETUP,
    "IREE Compilation": ExitStatus.COMPILATION,
    "Gold Inference": ExitStatus.NATIVE_INFERENCE,
    "IREE Inference Invocation": ExitStatus.BENCHMARK,
    "Inference Comparison": ExitStatus.NUMERICS,
}
_STOPPED_AT = {
    Stage.SETUP: ExitStatus.SETUP,
    Stage.IMPORT: ExitStatus.IMPORT_MODEL,
    Stage.COMPILE: ExitStatus.COMPILATION,
    Stage.RUN: ExitStatus.COMPILED_INFERENCE,
    Stage.COMPARE: ExitStatus.NUMERICS,
}


@dataclass(frozen=True)
class Entry:
    exit_status: ExitStatus
    time_ms: Time = None
    note: str = ""
    details: Mapping[str, object] = field(default_factory=dict)  # Newer files' `error` and such.

    @staticmethod
    def of(finding: Finding) -> "Entry":
        if finding.result is None:
            return Entry(ExitStatus.SETUP, note=finding.note)
        last, latency = finding.result.last, finding.latency
        time: Time = None
        if latency and latency.median:
            time = latency.median
        elif latency and latency.error:
            time = "ERROR"
        return Entry.ended(last.status, last.stage, finding.outcome, last.message, time)

    @staticmethod
    def ended(
        status: Status | None,
        stage: Stage | None,
        outcome: Outcome | None,
        message: str,
        time_ms: Time = None,
    ) -> "Entry":
        """Only a case that passed `compare` is a PASS, whatever excuses the others."""
        if status is Status.PASS:
            return Entry(ExitStatus.PASS, time_ms)
        stage = stage or Stage.SETUP
        if outcome is Outcome.COMPILED and stage is not Stage.COMPARE:
            stage = list(Stage)[stage.rank + 1]
        return Entry(_STOPPED_AT[stage], note=message[:_LONGEST_NOTE])


@dataclass(frozen=True)
class E2esharkReport:
    entries: Mapping[str, Entry]  # By test.
    arguments: str = ""

    @staticmethod
    def of(verdict: Verdict, lane: Lane) -> "E2esharkReport":
        """Skips are left out. A case goes by its bare name, unless two suites have that name."""
        uses = Counter(case.name for case in verdict.plan.cases)
        names = {c.id: c.name if uses[c.name] == 1 else c.id for c in verdict.plan.cases}
        entries = {
            names[finding.case]: Entry.of(finding)
            for finding in verdict.findings
            if finding.lane == lane and finding.outcome is not Outcome.SKIPPED
        }
        arguments = (
            f"version={verdict.plan.version!r}, lane={str(lane)!r}, verdict={verdict.name!r}"
        )
        return E2esharkReport(entries, f"Namespace({arguments})")

    def as_json(self) -> str:
        tests = {
            name: {**entry.details, "exit_status": entry.exit_status, "time_ms": entry.time_ms}
            for name, entry in self.entries.items()
        }
        return json.dumps(tests, indent=4, sort_keys=True)

    def as_markdown(self) -> str:
        lines = [
            *self._totals(),
            "## Test Run Detail",
            "Test was run with the following arguments:",
            self.arguments,
            "",
            "| Test | Exit Status | Mean Benchmark Time (ms) | Notes |",
            "|--|--|--|--|",
        ]
        for name, entry in self.entries.items():
            note = f"{cell(' '.join(entry.note.split()))} " if entry.note else ""
            lines.append(f"| {cell(name)} | {entry.exit_status} | {entry.time_ms} | {note}|")
        return "\n".join(lines) + "\n"

    def _totals(self) -> list[str]:
        ranks = [entry.exit_status.rank for entry in self.entries.values()]
        total = attempted = len(ranks)
        passing, failing = [], []
        for group, last in _GROUPS.items():
            passed = sum(rank > last.rank for rank in ranks)
            title = f"{group} (PASS)" if last is ExitStatus.NUMERICS else group
            shares = f"{_share(passed, total)} | {_share(passed, attempted)}"
            passing.append(f"| {title} | {passed} | {shares} |")
            failing.append(
                f"| {group} | {attempted - passed} | {_share(attempted - passed, total)} |"
            )
            attempted = passed
        counted = f"\n**TOTAL TESTS = {total}**"
        return [
            "## Passing Summary",
            counted,
            "|Stage|# Passing|% of Total|% of Attempted|\n|--|--|--|--|",
            *passing,
            "## Fail Summary",
            counted,
            "|Stage|# Failed at Stage|% of Total|\n|--|--|--|",
            *failing,
        ]


def _share(part: int, whole: int) -> str:
    return f"{part / whole * 100 if whole else 0:.1f}%"


def cell(text: str) -> str:
    """Entities, since its readers split rows at every bar. Its names' underscores stay as is."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", text.replace("@", "@\u200b"))
