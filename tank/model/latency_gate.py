"""The gate's rule 5, for one case that has passed: no slowdown is confirmed, and that was shown."""

from collections.abc import Sequence
from dataclasses import replace

from tank.model.latency import Latency
from tank.model.plan import Benchmarks
from tank.model.slowdown import CONFIRMING_ROUNDS, slowdown
from tank.model.verdict import Finding, Outcome

_WORST_FIRST = (Outcome.SLOWER, Outcome.MISSING, *Outcome)


def with_latency(passed: Finding, how: Benchmarks, measured: Sequence[Latency]) -> Finding:
    """`measured` is what was recorded for this case's own digests."""
    judged = [_judged(passed, how, latency) for latency in measured if latency.id == passed.case]
    if not judged and how.gates(passed.case):
        return replace(passed, outcome=Outcome.MISSING, note="its latency was not measured")
    return min(judged, key=lambda finding: _WORST_FIRST.index(finding.outcome), default=passed)


def _judged(passed: Finding, how: Benchmarks, latency: Latency) -> Finding:
    finding = replace(passed, latency=latency)
    if not how.gates(passed.case):
        return finding
    if not latency.samples:
        return replace(
            finding, outcome=Outcome.MISSING, note=f"its benchmark failed: {latency.error}"
        )
    made = {(c.against, c.version): c for c in latency.comparisons}
    for reference in how.references_for(passed.lane):
        comparison = made.get((reference.against, reference.version))
        if comparison and comparison.note:
            continue
        limit = how.limit_for(reference.against, passed.case)
        found = slowdown(comparison.pairs, limit) if comparison and comparison.pairs else None
        if found is None or not (found.settled or found.rounds >= CONFIRMING_ROUNDS):
            note = f"it was not measured against {reference.version}"
            return replace(finding, outcome=Outcome.MISSING, note=note)
        if found.confirmed:
            which = "the baseline " if reference.against == "baseline" else ""
            note = (
                f"{found.estimate:.0%} slower than {which}{reference.version}, allowed {limit} "
                f"({found.low:+.0%} to {found.high:+.0%}, in {found.rounds} paired rounds)"
            )
            return replace(finding, outcome=Outcome.SLOWER, note=note)
    return finding
