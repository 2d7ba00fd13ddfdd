"""The GPU path, on Mesa's lavapipe: a real Vulkan driver that needs no GPU."""

import itertools

import pytest

from tank.model.target import PRESETS
from tank.runner.devices import ListedDevice, choose_devices
from tank.system.errors import UnavailableError
from tests.support.plans import allow_batches
from tests.support.projects import HOOKS, TANK_SETTINGS, TinyProject, write_case
from tests.support.vulkan import lavapipe

SETTINGS = """
[gate]
targets = ["vulkan"]
[targets.vulkan]
timeouts = {run = 8}
reset-command = 'echo "$SHIPTANK_DEVICE" >> "$TRACE/resets"; eval "$ON_RESET"'
[targets.other]
preset = "vulkan"
device-name = "RTX"
"""
TRACING_HOOKS = """
import os, time

def invoke(engine, case, target, handle, inputs):
    if case.name == os.environ.get("HANG"):
        time.sleep(600)
    started = time.time()
    time.sleep(0.5)
    outputs = engine.invoke(handle, inputs)
    with open(os.environ["TRACE"] + "/runs", "a") as trace:
        print(target.device, started, time.time(), file=trace)
    return outputs
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = TinyProject.with_tank(tmp_path_factory.mktemp("gpus") / "p", TANK_SETTINGS + SETTINGS)
    for name in ("sub", "sub_again"):
        write_case(project.root / "tank/cases" / name, "Sub")
    project.commit({"tank/hooks.py": HOOKS + TRACING_HOOKS})
    project.shiptank("build")
    return project


@pytest.fixture
def host(tmp_path):
    return lavapipe(tmp_path / "drivers", devices=2) | {"TRACE": str(tmp_path)}


def test_every_device_is_used_one_case_at_a_time_and_a_hang_is_followed_by_a_reset(
    built, host, tmp_path
):
    project = built.copy_to(tmp_path / "p")
    outcome = project.shiptank("validate", "--json", env={**host, "HANG": "add"}, expect=1)

    results = outcome.results()
    assert results.pop("iree/vulkan mine/add") == ("timeout", "run")
    assert [*results.values()] == [("pass", None)] * 3
    assert all(
        "llvmpipe" in r["device"] and r["driver"] == "vulkan" for r in outcome.json["results"]
    )
    runs = sorted(line.split() for line in (tmp_path / "runs").read_text().splitlines())
    resets = (tmp_path / "resets").read_text().split()
    assert len(resets) == 1
    assert {*resets, *(device for device, _, _ in runs)} == {"vulkan://0", "vulkan://1"}
    assert all(a[0] != b[0] or float(a[2]) <= float(b[1]) for a, b in itertools.pairwise(runs))


def test_each_case_of_a_batch_borrows_a_device(built, host, tmp_path):
    project = built.copy_to(tmp_path / "p")
    allow_batches(project.newest_run)

    outcome = project.shiptank("validate", "--json", "-d", "vulkan://0", "--timeout=60", env=host)

    assert [(r["status"], r["batch"]) for r in outcome.json["results"]] == [("pass", 4)] * 4
    assert len((tmp_path / "runs").read_text().splitlines()) == 4


def test_a_device_that_stays_sick_stops_the_lane_and_blames_no_model(built, host, tmp_path):
    project = built.copy_to(tmp_path / "p")
    sickening = {"HANG": "sub_again", "ON_RESET": 'mv "$TRACE/drivers" "$TRACE/gone"'}
    outcome = project.shiptank(
        "validate", "-d", "vulkan://0", "--json", env=host | sickening, expect=3
    )

    assert outcome.results()["iree/vulkan mine/sub_again"] == ("incomplete", None)
    assert {status for status, _ in outcome.results().values()} <= {"pass", "incomplete"}

    (tmp_path / "gone").rename(tmp_path / "drivers")
    again = project.shiptank("validate", "-d", "vulkan://0", env=host)
    assert "Going on with the cases that are left" in again.stderr
    assert len((tmp_path / "runs").read_text().splitlines()) == 4


def test_a_device_that_is_not_the_targets_is_refused(built, host):
    outcome = built.shiptank("validate", "--target", "other", env=host, expect=3)
    assert "no usable other device: it has llvmpipe" in outcome.stdout


def test_only_the_targets_own_gpus_in_a_mixed_host_are_chosen():
    names = [
        "NVIDIA RTX A1000",
        "NVIDIA A100-SXM4-80GB",
        "NVIDIA H100 80GB HBM3",
        "NVIDIA A100 PCIe",
    ]
    listed = [ListedDevice(name) for name in names]

    assert list(choose_devices(PRESETS["a100"], listed)) == [1, 3]
    assert list(choose_devices(PRESETS["a100"].with_(device="cuda://3"), listed)) == [3]
    with pytest.raises(UnavailableError, match="it has NVIDIA H100"):
        choose_devices(PRESETS["a100"].with_(device="cuda://2"), listed)
