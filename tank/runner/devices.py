"""A lane's devices. Each runs one case at a time, after it has passed the canary."""

import contextlib
import queue
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tank.environments.worker_process import Log, StageError
from tank.model.result import Status
from tank.model.target import Target, Timeouts
from tank.runner.pool import Pool, WorkerSetup
from tank.system import processes
from tank.system.errors import FailedError, UnavailableError
from tank.system.text import tail

_RESET_TIMEOUT = 900


@dataclass(frozen=True)
class Device:
    address: str
    name: str
    driver: str
    pool: Pool


def find_devices(pool: Pool, setup: WorkerSetup) -> tuple[dict[int, str], str]:
    """The target's devices by number, and the driver. No hooks run, so none can be blamed."""
    target = setup.target
    try:
        with pool.lend(log := Log(), hooks=False) as worker:
            reply = worker.ask({"do": "devices"}, target.timeouts.setup, log)
    except StageError as error:
        if error.kind == "device" or error.status is Status.TIMEOUT:
            raise _no_device_error(target, error.message.partition("\n")[0]) from error
        raise FailedError(
            f"the {setup.engine.name} engine does not start: {error.message}. Check that the "
            f"wheels or `requires` bring its packages: {', '.join(setup.engine.packages)}."
        ) from error
    return choose_devices(target, reply["devices"]), reply["driver"]


def driver_fault(device: Device) -> str | None:
    """Why the driver no longer lists the device, if it does not."""
    try:
        with device.pool.lend(log := Log(), hooks=False, new=True) as worker:
            worker.ask({"do": "devices"}, Timeouts().setup, log)
    except StageError as error:
        return error.message
    return None


def choose_devices(target: Target, names: list[str]) -> dict[int, str]:
    asked = {n: name for n, name in enumerate(names) if target.device_number in (None, n)}
    fitting = {n: name for n, name in asked.items() if re.search(target.device_name, name)}
    if not fitting:
        raise _no_device_error(
            target,
            f"it has {', '.join(asked.values()) or 'none'}, and the target's `device-name` is "
            f'"{target.device_name}"',
        )
    return fitting


def _no_device_error(target: Target, cause: str) -> UnavailableError:
    return UnavailableError(
        f"this host has no usable {target.name} device: {cause}\n"
        "Validate this target where its hardware is; --compile-only works anywhere."
    )


class Devices:
    def __init__(
        self, target: Target, devices: list[Device], canary: Callable[[Device], str | None]
    ) -> None:
        """`canary` runs the canary on a device, and says what went wrong, if anything did."""
        self.all = devices
        self._target = target
        self._canary = canary
        self._idle: queue.Queue[Device] = queue.Queue()
        self._running = 0
        self._resetting = False
        self._changed = threading.Condition()
        self._lost: str | None = None
        for device in devices:
            if fault := canary(device):
                raise self._lose(device, f"fails the canary before any case ({fault})")
            self._idle.put(device)

    @contextlib.contextmanager
    def lend(self) -> Iterator[Device]:
        """When a case fails on it, the canary runs again, to rule out a fault of the device."""
        device = self._idle.get()
        try:
            with self._in_use():
                yield device
        except StageError as error:
            self._recover(device, hung=error.status is Status.TIMEOUT)
            raise
        finally:
            self._idle.put(device)

    def _recover(self, device: Device, *, hung: bool) -> None:
        if not hung:
            with self._in_use():
                if self._canary(device) is None:
                    return
        with self._exclusive():
            if self._target.reset_command:
                for each in self.all:
                    each.pool.retire()  # A GPU cannot be reset while a process holds it.
                if fault := reset(self._target, device.address):
                    raise self._lose(device, f"could not be reset: {fault}")
            if fault := self._canary(device):
                after = "a hang" if hung else "a failed call"
                raise self._lose(device, f"fails the canary after {after} ({fault})")

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._resetting)
            self._check_not_lost()
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        """A reset may take every GPU in the host with it, so no case may be running on any."""
        with self._changed:
            self._changed.wait_for(lambda: not self._resetting)
            self._check_not_lost()
            self._resetting = True
            self._changed.wait_for(lambda: not self._running)
        try:
            yield
        finally:
            with self._changed:
                self._resetting = False
                self._changed.notify_all()

    def _check_not_lost(self) -> None:
        if self._lost:
            raise UnavailableError(self._lost)

    def _lose(self, device: Device, how: str) -> UnavailableError:
        self._lost = (
            f"{device.name} ({device.address}) {how}. No model is blamed. Fix the device, and "
            "run the same command again to go on with the cases that are left."
        )
        return UnavailableError(self._lost)


def reset(target: Target, address: str) -> str | None:
    """Runs the target's `reset-command`. Says what went wrong, if anything did."""
    variables = {"SHIPTANK_DEVICE": address, "SHIPTANK_DEVICE_NUMBER": address.partition("://")[2]}
    done = processes.run(target.reset_command, env=variables, timeout=_RESET_TIMEOUT)
    return None if done.ok else f"{done.command} {done.ending}\n{tail(done.output, 5)}".strip()
