"""What follows a failure on a device, whatever makes the canary fail."""

import pytest

from tank.environments.worker_process import StageError
from tank.model.result import Status
from tank.model.target import PRESETS
from tank.runner.devices import Device, Devices, ListedDevice, choose_devices
from tank.settings import TargetSettings
from tank.system.errors import UnavailableError


class IdlePool:
    def retire(self):
        pass


def devices(songs, reset=()):
    """`songs` is what each run of the canary finds wrong."""
    target, remaining = PRESETS["a100"].with_(reset_command=reset), iter(songs)
    return Devices(
        target, [Device("cuda://0", "A100", "cuda", IdlePool())], lambda _: next(remaining)
    )


def fail_on(gpus, status):
    with gpus.lend():
        raise StageError(status, "the case's own failure")


def test_no_case_runs_on_a_device_that_fails_the_canary():
    with pytest.raises(UnavailableError, match="fails the canary before any case"):
        devices(["wrong result"])


@pytest.mark.parametrize("status", [Status.FAIL, Status.CRASH, Status.TIMEOUT])
def test_a_case_is_blamed_only_if_the_canary_passes_after_it(status):
    with pytest.raises(StageError):
        fail_on(devices([None, None]), status)

    sick = devices([None, "no answer", "no answer"])
    with pytest.raises(UnavailableError, match="No model is blamed"):
        fail_on(sick, status)
    with pytest.raises(UnavailableError, match="No model is blamed"):
        fail_on(sick, status)


def test_a_reset_that_fails_is_not_tried_again(tmp_path):
    gpus = devices([None], reset=("sh", "-c", f"echo tried >> {tmp_path}/log; exit 4"))
    for _ in range(2):
        with pytest.raises(UnavailableError, match="could not be reset"):
            fail_on(gpus, Status.TIMEOUT)

    assert (tmp_path / "log").read_text() == "tried\n"


AMD_HOST = [
    ListedDevice("AMD Radeon Graphics", "gfx1103"),
    ListedDevice("AMD Radeon Graphics", "gfx942"),
    ListedDevice("AMD Instinct MI210", "gfx90a"),
    ListedDevice("AMD Instinct MI300X"),  # Its library tells no architecture.
]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("table", "chosen"),
    [
        ({"preset": "mi300"}, [1, 3]),
        ({"preset": "mi250"}, [2]),
        ({"preset": "mi250", "compile-flags": "--iree-hip-target=gfx1103"}, [0]),
        ({"preset": "mi300", "compile-flags": "--iree-rocm-target=cdna3"}, [3]),
        ({"preset": "mi300", "device-name": "MI300X"}, [3]),
        ({"device": "hip"}, [0, 1, 2, 3]),
    ],
)
def test_an_amd_gpu_is_known_by_its_architecture_unless_the_user_names_it(table, chosen):
    target = TargetSettings.parse(table, "shiptank.toml").resolve("gpu")

    assert list(choose_devices(target, AMD_HOST)) == chosen


@pytest.mark.fast
def test_a_host_with_another_architecture_is_told_both():
    with pytest.raises(UnavailableError, match=r"Graphics \(gfx1103\), .* architecture is gfx942"):
        choose_devices(PRESETS["mi300"], AMD_HOST[:1])
