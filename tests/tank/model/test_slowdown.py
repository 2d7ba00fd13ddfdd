import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from release.steps.gate import judge
from tank.model.figures import Figure
from tank.model.latency import Latency, Limit, PairedLatency, Thresholds
from tank.model.plan import Benchmarks, Reference
from tank.model.slowdown import slowdown
from tank.model.verdict import Outcome, Passed, Waiver
from tank.runner.interleaving import measure_interleaved
from tests.support.plans import CPU, evidence, make_plan, result

pytestmark = pytest.mark.fast

FIVE_PERCENT = Limit.parse("5%")


class NoisyCase:
    """Times with heavy-tailed noise, and a bias that lasts as long as its process does."""

    def __init__(self, seed, milliseconds):
        self._random, self._true = random.Random(seed), milliseconds
        self.restart()

    def restart(self):
        self._bias = self._random.lognormvariate(0, 0.01)

    def round(self, figure, number):
        spike = self._random.choice([1] * 9 + [3])
        return self._true * self._bias * spike * self._random.lognormvariate(0, 0.1)


def blocks(seed, factor):
    sides = NoisyCase(seed, 50), NoisyCase(-seed, 50 * factor)
    pairs = measure_interleaved(*sides, Figure.LATENCY, FIVE_PERCENT)
    return slowdown(pairs, FIVE_PERCENT).confirmed


def test_in_noise_the_same_wheel_is_let_through_and_a_fifth_slower_is_caught():
    assert sum(blocks(seed, 1.0) for seed in range(1, 201)) <= 2
    assert sum(blocks(seed, 1.2) for seed in range(1, 201)) >= 195


@given(st.lists(st.tuples(st.floats(0.001, 1e4), st.floats(0.2, 1.049)), min_size=1, max_size=200))
def test_what_is_within_its_threshold_in_every_round_is_never_confirmed(rounds):
    assert not slowdown([(old, old * ratio) for old, ratio in rounds], FIVE_PERCENT).confirmed


@pytest.mark.parametrize(
    ("limit", "confirmed"), [("5%", True), ("30%", False), ("30us", True), ("1ms", False)]
)
def test_a_threshold_is_a_percentage_or_a_time(limit, confirmed):
    assert slowdown([(0.2, 0.25)] * 24, Limit.parse(limit)).confirmed == confirmed


@pytest.mark.parametrize("text", ["5", "0%", "-1ms", "5 percent", ""])
def test_a_limit_needs_a_size_and_a_unit(text):
    with pytest.raises(ValueError, match="is not a valid limit"):
        Limit.parse(text)


def gated(pairs_by_kind, waivers=(), thresholds=(), cases=("one", "two")):
    references = tuple(
        Reference(against=kind, version=version, backends={}, flags={}, lanes=(CPU,))
        for kind, version in (("release", "2"), ("baseline", "1"))
    )
    limits = Thresholds(by_pattern=thresholds)
    plan = make_plan(
        cases,
        benchmarks=Benchmarks(
            cases={"s/two"}, gated=True, references=references, thresholds=limits
        ),
    )
    comparisons = [
        PairedLatency(against=r.against, version=r.version, pairs=pairs_by_kind[r.against])
        for r in references
        if r.against in (pairs_by_kind or ())
    ]
    digests = result(plan, "two").digests
    latency = Latency(
        suite="s", case="two", lane=CPU, digests=digests, samples=(1,), comparisons=comparisons
    )
    latencies = () if pairs_by_kind is None else (latency,)
    return judge(plan, replace(evidence(plan), latencies=latencies), waivers)


def rounds(ratio, number=24):
    return [(10, 10 * ratio)] * number


@pytest.mark.parametrize(
    ("pairs", "outcome", "said"),
    [
        ({"release": rounds(1.03), "baseline": rounds(1.08)}, Outcome.PASSED, ""),
        ({"release": rounds(1.2), "baseline": rounds(1)}, Outcome.SLOWER, "20% slower than 2"),
        ({"release": rounds(1.03), "baseline": rounds(1.12)}, Outcome.SLOWER, "the baseline 1"),
        ({"release": rounds(1)}, Outcome.MISSING, "not measured against 1"),
        ({"release": rounds(1.2, 12), "baseline": rounds(1)}, Outcome.MISSING, "against 2"),
        (None, Outcome.MISSING, "was not measured"),
    ],
)
def test_the_gate_blocks_on_a_slowdown_on_drift_and_on_not_knowing(pairs, outcome, said):
    verdict = gated(pairs)

    assert (verdict.findings[1].outcome, isinstance(verdict, Passed)) == (outcome, not said)
    assert said in verdict.findings[1].note


def test_a_slowdown_can_be_waived_or_given_a_limit_of_its_own():
    slower = {"release": rounds(1.2), "baseline": rounds(1.2)}

    waivers = [Waiver(case="s/two", reason="exact now")]
    assert isinstance(gated(slower, waivers, cases=["two"]), Passed)
    assert isinstance(gated(slower, thresholds=(("tw", Limit.parse("25%")),)), Passed)
