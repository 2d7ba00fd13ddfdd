import json

import pytest

from tank.sources.bundles.captures import read_capture
from tank.sources.bundles.tree import cases_in
from tank.system.errors import FailedError, InputError
from tests.support.projects import snapshot


def names(bench):
    return {case.source: case.name for case in cases_in(bench.top)}


def test_cases_of_one_topology_share_a_template_and_large_tensors_sit_beside_it(bench):
    files = snapshot(bench.top)

    assert len({name.rsplit("/", 1)[0].removesuffix("/tensors") for name in files}) == 1
    assert [name.endswith(f"tensors/{digest}.bin") for name, digest in files.items()] == [
        *(False, False),
        *(True, True),
    ]
    assert bench.faults() == {}


def test_placing_again_changes_nothing(bench):
    before = snapshot(bench.top)

    assert bench.migrate().unchanged == ("old.large", "old.small")
    assert snapshot(bench.top) == before


def test_no_name_shifts_when_cases_and_topologies_are_added(bench):
    before = names(bench)
    bench.write("a-first", 2)
    bench.write("a_first", 3)
    bench.write("abs", operator="Abs")

    assert len(bench.migrate().added) == 3
    assert before.items() < names(bench).items()
    assert len(set(names(bench).values())) == 5
    assert bench.faults() == {}


def test_the_files_do_not_depend_on_the_order_of_arrival(bench):
    at_once = snapshot(bench.top)
    bench.top = bench.root / "one-by-one"
    bench.top.mkdir()

    bench.migrate(only=["small"])
    bench.migrate(only=["large"])

    assert snapshot(bench.top) == at_once


def test_a_changed_case_replaces_its_bundle_and_leaves_no_tensor_behind(bench):
    bench.write("large", 3, "Abs")

    assert bench.migrate(only=["large"]).replaced == ("old.large",)
    assert names(bench)["old.large"].startswith("quick_Abs_")
    assert "old.small" in names(bench)
    assert not [*bench.top.rglob("tensors")]


def test_a_case_stays_in_its_tier_until_another_is_asked_for(bench):
    bench.migrate(tier="full")
    bench.migrate()

    assert [folder.name for folder in bench.top.iterdir()] == ["full"]


def test_a_case_never_takes_the_place_of_one_from_another_suite(bench):
    with pytest.raises(InputError, match=r"other\.large would take the place .* from old\.large"):
        bench.migrate(suite="other")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("2.0, 3.0]", "2.0, 3.5]", "test_data_set_0/input_0.bin differs at byte 14"),
        ('"dims": [4]', '"dims": [5]', "program/model.onnx differs at byte"),
        ('"shape": [4]', '"shape": [2, 2]', "program.datasets[0].inputs[0].shape is [2, 2]"),
        ('"shape": [4]', '"shape": [5]', "has 16 bytes, not 20"),
        ('old.small",', 'old.small", "skip": "no",', "metadata.skip is new"),
        ('"id": "small"', '"id": "smell"', "the id is no longer small"),
        ("old.small", "old.smell", "captured, but in no bundle"),
    ],
)
def test_an_edit_of_one_case_is_caught_by_its_name(bench, old, new, said):
    bench.edit("sweep.json", old, new)

    assert [*bench.faults()] == ["old.small"]
    assert said in bench.faults()["old.small"]


def test_one_changed_byte_of_a_large_tensor_is_caught_by_the_cases_name(bench):
    tensor = next(bench.top.rglob("*.bin"))
    tensor.write_bytes(tensor.read_bytes()[:-1] + b"\1")

    assert [*bench.faults()] == ["old.large"]
    assert f"{tensor} has changed" in bench.faults()["old.large"]
    with pytest.raises(InputError, match=r'case "large", cannot be read: .* has changed'):
        bench.bundled()


def test_placing_again_mends_a_changed_tensor(bench):
    before = snapshot(bench.top)
    next(bench.top.rglob("*.bin")).write_bytes(b"")

    assert bench.migrate().replaced == ("old.large",)
    assert snapshot(bench.top) == before


def test_the_census_is_matched_by_name_and_not_by_count(bench):
    bench.census = bench.census.with_(cases=("old.small", "old.medium"))

    assert bench.faults() == {
        "old.medium": "in the census, but not captured",
        "old.large": "captured, but not in the census",
    }


def test_a_captured_file_that_no_bundle_would_hold_is_refused(bench):
    (bench.root / "captured/old/small/extra.bin").touch()

    with pytest.raises(FailedError, match=r"old/small/extra\.bin"):
        read_capture(bench.root / "captured")


def test_a_case_written_by_hand_survives_a_later_migration(bench):
    (file,) = bench.top.rglob("sweep.json")
    sweep = json.loads(file.read_text())
    sweep["cases"].append({**sweep["cases"][1], "id": "mine", "metadata": {"notes": "kept"}})
    file.write_text(json.dumps(sweep))
    mine = bench.program(bench.bundled()[-1])
    bench.write("small", 7)

    bench.migrate()

    assert bench.program(bench.bundled()[1]) == mine
    assert cases_in(bench.top)[1].entry["metadata"] == {"notes": "kept"}
