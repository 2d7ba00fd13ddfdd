"""Asks a GPU vendor's own library for what the engines do not tell."""

import ctypes
from typing import Any

# The library's names, and the prefix of its functions.
LIBRARIES = {
    "cuda": (("libcuda.so.1", "libcuda.so"), "cu"),
    "hip": (("libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"), "hip"),
}


def driver_version(driver: str) -> str:
    """The driver's name, with its version where that can be had."""
    version = ctypes.c_int()
    if _call(driver, "DriverGetVersion", ctypes.byref(version)):
        major, minor = (1000, 10) if driver == "cuda" else (10_000_000, 100_000)
        return f"{driver} {version.value // major}.{version.value % major // minor}"
    return driver


def device_model(driver: str, number: int) -> str | None:
    name = ctypes.create_string_buffer(256)
    found = _call(driver, "Init", 0) and _call(driver, "DeviceGetName", name, len(name), number)
    return name.value.decode(errors="replace") if found else None


def _call(driver: str, function: str, *arguments: Any) -> bool:
    libraries, prefix = LIBRARIES.get(driver, ((), ""))
    for library in libraries:
        try:
            return bool(getattr(ctypes.CDLL(library), prefix + function)(*arguments) == 0)
        except (OSError, AttributeError):
            continue
    return False
