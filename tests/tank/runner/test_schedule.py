import json
import shutil
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.model.plan import Cost
from tank.model.result import Lane, Shard
from tank.runner.schedule import (
    Budget,
    in_starting_order,
    lanes_in_order,
    longest_first,
    share_of,
)
from tests.support.plans import CPU, make_plan
from tests.support.projects import TANK_SETTINGS, write_case


def plan_costing(seconds):
    costs = {f"s/{k}": Cost(seconds=s) for k, s in enumerate(seconds)}
    return make_plan(cases=[str(k) for k in range(len(seconds))], costs={"iree/cpu": costs})


@pytest.mark.fast
@given(st.lists(st.floats(0.01, 500), max_size=40), st.integers(1, 12))
def test_shards_cover_each_case_once_and_differ_by_one_case_at_most(seconds, shards):
    plan = plan_costing(seconds)
    shares = [share_of(plan, CPU, Shard(number=n + 1, of=shards)) for n in range(shards)]

    assert sorted(case for share in shares for case in share) == sorted(c.id for c in plan.cases)
    loads = [sum(plan.costs["iree/cpu"][case].seconds for case in share) for share in shares]
    assert max(loads) - min(loads) <= max(seconds, default=0) + 1e-6


@pytest.mark.fast
def test_the_longest_start_first():
    plan = plan_costing([2, 90, 5])
    assert [case.name for case in longest_first(plan, CPU, plan.cases)] == ["1", "2", "0"]


@pytest.mark.fast
def test_a_lane_and_a_case_that_failed_start_before_longer_ones():
    costs = {"s/0": Cost(seconds=2), "s/1": Cost(seconds=90), "s/2": Cost(seconds=1, failed=True)}
    plan = make_plan(cases=["0", "1", "2"], costs={"iree/cpu": costs})
    other = Lane(backend="other", target="cpu")

    assert [case.name for case in in_starting_order(plan, CPU, plan.cases)] == ["2", "1", "0"]
    assert lanes_in_order(plan, [other, CPU]) == [CPU, other]


@pytest.mark.fast
def test_a_case_waits_for_memory_and_one_too_large_for_any_budget_runs_alone():
    budget, started = Budget(10), threading.Event()

    def huge():
        with budget.holding(99):
            started.set()

    with budget.holding(4), budget.holding(6):
        threading.Thread(target=huge).start()
        assert not started.wait(0.2)
    assert started.wait(30)


def test_the_gate_joins_shards_notices_a_missing_one_and_the_next_plan_knows_the_costs(
    tank_project,
):
    write_case(tank_project.root / "tank/cases/sub", "Sub")
    tank_project.commit()
    tank_project.shiptank("build")
    shards = [tank_project.shiptank("validate", "--shard", f"{n}/2", "--json") for n in (1, 2)]
    assert sorted(len(shard.results()) for shard in shards) == [1, 2]
    assert len(tank_project.shiptank("gate", "--json").results()) == 3

    shutil.rmtree(tank_project.newest_run / "results/iree.cpu.2-of-2")
    assert "no results have come from shard 2/2" in tank_project.shiptank("gate", expect=1).stdout

    tank_project.shiptank("build")
    costs = json.loads((tank_project.newest_run / "plan.json").read_text())["costs"]["iree/cpu"]
    assert costs and all(cost["seconds"] > 0 for cost in costs.values())


def test_last_nights_failure_starts_first_and_is_told_at_once(tank_project):
    write_case(tank_project.root / "tank/cases/wrong", "Add", expected=np.float32([0, 0, 0, 0]))
    tank_project.commit({"shiptank.toml": TANK_SETTINGS + "[gate]\ndiagnose = false\n"})
    tank_project.shiptank("nightly", "--no-publish", expect=1)
    tank_project.shiptank("build")

    told = tank_project.shiptank("validate", "--jobs=1", "--verbose", expect=1).stderr

    first = next(line for line in told.splitlines() if line.startswith("  mine/"))
    assert first.startswith("  mine/wrong: fail at compare: ")
    costs = json.loads((tank_project.newest_run / "plan.json").read_text())["costs"]["iree/cpu"]
    assert [case for case, cost in costs.items() if cost["failed"]] == ["mine/wrong"]
