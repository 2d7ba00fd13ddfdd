"""What follows a failure on a device, whatever makes the canary fail."""

import pytest

from tank.environments.worker_process import StageError
from tank.model.result import Status
from tank.model.target import PRESETS
from tank.runner.devices import Device, Devices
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
