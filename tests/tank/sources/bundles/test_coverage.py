import pytest

from tank.sources.bundles.coverage import Showing, coverage
from tank.sources.bundles.tree import cases_in

pytestmark = pytest.mark.fast


def lost(before, after, placed=()):
    return [str(fault) for fault in coverage(before, after, placed).faults]


@pytest.mark.parametrize("before", [[], [Showing("S.a", trouble="is skipped")]])
def test_a_baseline_in_which_nothing_passed_is_a_failure(before):
    assert "no case passed before" in lost(before, [Showing("S.a")])[0]


def test_only_what_passed_before_has_to_pass():
    before = [
        Showing("S.kept"),
        Showing("S.gone"),
        Showing("S.broke"),
        Showing("S.bad", "", "fails"),
    ]
    after = [Showing("S.kept"), Showing("S.broke", "", "fails"), Showing("S.bad", "", "fails")]

    assert lost(before, after) == [
        "S.gone: passed before; now it was not run",
        "S.broke: passed before; now it fails",
    ]


def test_a_pass_on_one_lane_does_not_stand_in_for_another():
    before = [Showing("S.a", "iree/cpu"), Showing("S.a", "iree/a100")]

    assert lost(before, before[:1]) == ["S.a: passed before on iree/a100; now it was not run"]


def test_the_old_test_passing_still_does_not_stand_in_for_its_bundle(bench):
    large, small = placed = cases_in(bench.top)
    before = [Showing("old.small"), Showing("old.large")]

    assert lost(before, [*before, Showing(large.name)], placed) == [
        f"old.small: passed before; now {small.name} was not run"
    ]
