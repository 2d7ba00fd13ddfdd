"""Mesa's lavapipe: a real Vulkan driver that needs no GPU."""

import json
import shutil

from tests.support.servers import installed


def lavapipe(folder, devices=1):
    """The variables of a host with so many devices, each a copy of the driver."""
    libraries, drivers = installed("vulkan/lib"), []
    folder.mkdir()
    for number in range(devices):
        copy = shutil.copy(libraries / "libvulkan_lvp.so", folder / f"lvp{number}.so")
        driver = {"library_path": str(copy), "api_version": "1.4.0"}
        drivers.append(folder / f"lvp{number}.json")
        drivers[-1].write_text(json.dumps({"file_format_version": "1.0.1", "ICD": driver}))
    return {"LD_LIBRARY_PATH": str(libraries), "VK_DRIVER_FILES": ":".join(map(str, drivers))}
