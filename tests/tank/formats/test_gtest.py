import functools
import json
import subprocess
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tank.formats import gtest
from tank.system.errors import InputError
from tests.support.graph_tests import graph_tests


def reported(tmp_path, *flags, env=None):
    report = tmp_path / "report.json"
    subprocess.run([graph_tests(), *flags, f"--gtest_output=json:{report}"], env=env, check=False)
    return gtest.read_report(report)


@functools.cache
def listed(text):
    flags = ["--gtest_list_tests", f"--gtest_filter={text}"]
    lines = subprocess.check_output([graph_tests(), *flags], text=True).splitlines()
    suite, names = "", []
    for line in lines:
        if line.startswith(" "):
            names.append(suite + line.split()[0])
        else:
            suite = line
    return names


PIECES = ["*", "*", "?", ":", "-", ".", "Smoke/", "Api.", "*Add*", "*Relu/?", "*/1", "[a]", "+"]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_a_filter_chooses_what_googletest_itself_chooses(text):
    assert [*filter(gtest.Filter(text), listed("*"))] == listed(text)


def test_a_filter_of_many_stars_fails_to_match_without_backtracking_for_ever():
    assert not gtest.Filter("*a" * 40 + "b")("a" * 200)


def test_a_filter_for_names_spells_those_that_hold_its_own_marks():
    assert [*filter(gtest.Filter(gtest.filter_for(["S.a-1", "S.b"])), ["S.a-1", "S.a", "S.b"])] == [
        "S.a-1",
        "S.b",
    ]


def test_a_failed_test_has_not_passed_though_it_says_completed(tmp_path):
    endings = {entry.name: entry.ending for entry in reported(tmp_path)}

    assert endings["Smoke/IntegrationGpuPointwise.Add/2"] == "failed"
    assert endings["Smoke/IntegrationGpuPointwise.Add/1"] == "passed"
    assert endings["IntegrationGpuOld.DISABLED_Broken"] == "skipped"


def test_a_test_that_was_skipped_or_only_listed_has_not_passed(tmp_path):
    skipped = reported(tmp_path, "--gtest_filter=Full*", env={"QUIRK": "no-device"})

    assert {(entry.ending, "no device" in entry.message) for entry in skipped} == {
        ("skipped", True)
    }
    assert {entry.ending for entry in reported(tmp_path, "--gtest_list_tests")} == {"skipped"}


def test_our_report_has_only_the_keys_of_a_real_one_and_reads_back(tmp_path):
    entries = [
        gtest.TestResult("A", "good", "passed"),
        gtest.TestResult("A", 'b"ad', "failed", "wrong\n\x1b"),
        gtest.TestResult("B", "idle", "skipped", "no device"),
    ]
    reported(tmp_path)
    real = json.loads((tmp_path / "report.json").read_text())
    (tmp_path / "ours.json").write_text(gtest.render_report(entries, datetime.now(UTC)))
    ours = json.loads((tmp_path / "ours.json").read_text())

    assert gtest.read_report(tmp_path / "ours.json") == entries
    assert (ours["tests"], ours["failures"], ours.keys()) == (3, 1, real.keys())
    assert ours["testsuites"][0].keys() == real["testsuites"][0].keys()
    assert (
        ours["testsuites"][0]["testsuite"][0].keys() < real["testsuites"][1]["testsuite"][0].keys()
    )


@pytest.mark.parametrize("text", ['{"testsuites": [{"name": 1}]}', "[]", '{"testsuites": ['])
def test_a_damaged_report_is_refused_by_name(tmp_path, text):
    (tmp_path / "cut.json").write_text(text)

    with pytest.raises(InputError, match=r"cut\.json"):
        gtest.read_report(tmp_path / "cut.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_is_known_however_it_was_saved_and_an_odd_status_is_no_skip(tmp_path, encoding):
    text = '{"testsuites": [{"name": "S", "testsuite": [{"name": "a", "status": "run"}]}]}'
    (file := tmp_path / "report.json").write_bytes(text.encode(encoding))

    assert gtest.is_report(file)
    with pytest.raises(InputError, match="status: Input should be"):
        gtest.read_report(file)
