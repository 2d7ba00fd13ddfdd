from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from release.steps.gate import judge
from tank.model.figures import Figure, Figures
from tank.model.latency import Latency, Limit, PairedLatency
from tank.model.limits import FigureLimits
from tank.model.plan import Benchmarks, Reference
from tank.model.result import Attempt, Status
from tank.model.verdict import Outcome, Passed, Waiver
from tests.support.plans import CPU, evidence, make_plan, result

pytestmark = pytest.mark.fast

EXACT = {Figure.DISPATCHES: "dispatches", Figure.MODULE_SIZE: "module_bytes"}
NONE = {Figure.DISPATCHES: "0%"}


def plan_with(limits, released=None, **benchmarks):
    allowed = {figure: Limit.parse_for(figure, text) for figure, text in limits.items()}
    earlier = {"iree/cpu": {"s/one": released}} if released else {}
    frozen = FigureLimits(allowed=allowed, release="2", released=earlier)
    return make_plan(["one"], benchmarks=Benchmarks(limits=frozen, **benchmarks))


def judged(plan, *hosts, waive=()):
    attempts = [Attempt(status=Status.PASS, figures=figures) for figures in hosts]
    results = [result(plan, "one", attempts=(attempt,)) for attempt in attempts]
    waivers = [Waiver(case=name, reason="intended") for name in waive]
    return judge(plan, evidence(plan, results), waivers)


numbers = st.none() | st.integers(0, 300)
figures = st.builds(Figures, dispatches=numbers, module_bytes=numbers)
exact = st.sampled_from(list(EXACT))


@seed(1)
@given(
    st.dictionaries(exact, st.integers(0, 200)),
    st.none() | figures,
    st.lists(figures, min_size=1, max_size=3),
    st.sets(exact),
)
def test_it_passes_only_if_every_host_shows_every_unwaived_limit_to_hold(
    percents, released, hosts, waived
):
    def holds(figure, host):
        old, new = (getattr(side, EXACT[figure], None) for side in (released, host))
        if new is None or old is None:
            return new is not None
        return new <= old * (1 + Fraction(percents[figure], 100))

    plan = plan_with({figure: f"{n}%" for figure, n in percents.items()}, released)
    broken = {figure for figure in percents for host in hosts if not holds(figure, host)}

    verdict = judged(plan, *hosts, waive=[figure.waiver for figure in waived])

    assert isinstance(verdict, Passed) == (broken <= waived)
    if broken <= waived:
        assert {waiver.case for waiver in verdict.waivers} == {f.waiver for f in broken}


@pytest.mark.parametrize(("new", "outcome"), [(129, Outcome.PASSED), (130, Outcome.OVER_LIMIT)])
def test_growth_of_just_the_limit_is_allowed(new, outcome):
    plan = plan_with({Figure.MODULE_SIZE: "29%"}, Figures(module_bytes=100))
    assert judged(plan, Figures(module_bytes=new)).findings[0].outcome is outcome


def test_the_reason_names_every_waiver_that_it_takes():
    limits = {**NONE, Figure.MODULE_SIZE: "10%"}
    plan = plan_with(limits, Figures(dispatches=4, module_bytes=1000))
    grown = Figures(dispatches=5, module_bytes=2000)
    verdict = judged(plan, grown)

    assert verdict.findings[0].note == (
        "dispatches grew from 4 in 2 to 5 (+25.0%), allowed 0%; "
        "module-size grew from 1,000 in 2 to 2,000 (+100.0%), allowed 10%"
    )
    words = verdict.reasons[0].message.split("`")[-2].split()
    assert isinstance(judged(plan, grown, waive=words[1:4:2]), Passed)
    assert isinstance(judged(plan, grown, waive=["s/one"]), Passed)


def test_limits_hold_only_the_named_backends_and_cases_that_have_a_program():
    plan = plan_with(NONE)
    limits, [case] = plan.benchmarks.limits, plan.cases
    assert limits.with_(backends=("iree",)).of(CPU, case)
    assert not limits.with_(backends=("other",)).of(CPU, case)
    assert not limits.of(CPU, case.with_(call=True))


def test_an_added_python_is_held_to_the_first_and_an_added_platform_is_not():
    limits = plan_with(NONE, Figures(dispatches=4)).benchmarks.limits
    assert limits.released_figures(CPU.with_(python="3.12"), "s/one").dispatches == 4
    assert limits.released_figures(CPU.with_(platform="macosx"), "s/one").dispatches is None


@pytest.mark.parametrize(
    ("measured", "ratio", "rounds", "outcome", "said"),
    [
        (Figure.COMPILE_TIME, 1.1, 12, Outcome.PASSED, ""),
        (Figure.COMPILE_TIME, 1.5, 24, Outcome.OVER_LIMIT, "compile-time is 50% above that of 2"),
        (Figure.COMPILE_TIME, 1.5, 12, Outcome.MISSING, "compile-time was not measured against 2"),
        (Figure.LATENCY, 1, 24, Outcome.MISSING, "compile-time was not measured against 2"),
    ],
)
def test_a_noisy_figure_blocks_once_confirmed_or_if_unmeasured(
    measured, ratio, rounds, outcome, said
):
    references = [
        Reference(against=kind, version=version, backends={}, flags={}, lanes=(CPU,))
        for kind, version in (("release", "2"), ("baseline", "1"))
    ]
    plan = plan_with({Figure.COMPILE_TIME: "20%"}, cases={"s/one"}, references=references)
    pairs = [(10, 10 * ratio)] * rounds
    latency = Latency(
        suite="s",
        case="one",
        lane=CPU,
        digests=result(plan, "one").digests,
        samples=(1,),
        comparisons=[PairedLatency(against="release", version="2", figure=measured, pairs=pairs)],
    )

    [finding] = judge(plan, replace(evidence(plan), latencies=(latency,))).findings

    assert finding.outcome is outcome
    assert said in finding.note


def test_a_slowdown_does_not_hide_a_limit():
    release = Reference(against="release", version="2", backends={}, flags={}, lanes=(CPU,))
    plan = plan_with(NONE, Figures(dispatches=1), cases={"s/one"}, gated=True, references=[release])
    grown = Attempt(status=Status.PASS, figures=Figures(dispatches=2))
    passed = result(plan, "one", attempts=(grown,))
    slower = PairedLatency(against="release", version="2", pairs=[(10, 20)] * 24)
    latency = Latency(
        suite="s", case="one", lane=CPU, digests=passed.digests, samples=(1,), comparisons=[slower]
    )

    verdict = judge(plan, replace(evidence(plan, [passed]), latencies=(latency,)))

    slowdown, limit = (reason.message for reason in verdict.reasons)
    assert "1 confirmed slowdown" in slowdown
    assert "--waive gate.limits.dispatches" in limit
