"""Device names and driver versions, from the GPU vendor's own library."""

import ctypes
from typing import Any

from .context import DeviceError, TargetInfo

# The library's names, and the prefix of its functions.
LIBRARIES = {
    "cuda": (("libcuda.so.1", "libcuda.so"), "cu"),
    "hip": (("libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"), "hip"),
}


def driver_version(driver: str) -> str:
    """The driver's name, with its version if the library gives one."""
    version = ctypes.c_int()
    if _call(driver, "DriverGetVersion", ctypes.byref(version)):
        major, minor = (1000, 10) if driver == "cuda" else (10_000_000, 100_000)
        return f"{driver} {version.value // major}.{version.value % major // minor}"
    return driver


def device_model(driver: str, number: int) -> str | None:
    name = ctypes.create_string_buffer(256)
    found = _call(driver, "Init", 0) and _call(driver, "DeviceGetName", name, len(name), number)
    return name.value.decode(errors="replace") if found else None


def device_names(target: TargetInfo) -> list[str]:
    """The target's devices, for a runtime that cannot list them. Raises DeviceError."""
    if target.is_cpu:
        names = ["cpu"]
    else:
        count = ctypes.c_int()
        function = "DeviceGetCount" if target.driver == "cuda" else "GetDeviceCount"
        started = _call(target.driver, "Init", 0)
        if not (started and _call(target.driver, function, ctypes.byref(count))):
            library = LIBRARIES[target.driver][0][0]
            raise DeviceError(f"{library} is not installed, or finds no device")
        names = [device_model(target.driver, n) or target.driver for n in range(count.value)]
    if target.device_number >= len(names):
        raise no_such_device(target, len(names))
    return names


def no_such_device(target: TargetInfo, found: int) -> DeviceError:
    return DeviceError(f"the driver finds {found} devices, so there is no {target.device}")


def _call(driver: str, function: str, *arguments: Any) -> bool:
    libraries, prefix = LIBRARIES.get(driver, ((), ""))
    for library in libraries:
        try:
            return bool(getattr(ctypes.CDLL(library), prefix + function)(*arguments) == 0)
        except (OSError, AttributeError):
            continue
    return False
