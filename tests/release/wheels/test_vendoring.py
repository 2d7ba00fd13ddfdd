import shutil
import subprocess
import sys
import zipfile

import pytest

from release.checkout.build_settings import BackendSettings
from release.wheels.vendoring import Vendoring
from tank.system.errors import FailedError
from tests.support.arm import require_cross_tools
from tests.support.binaries import calling, compiled
from tests.support.wheels import make_wheel, members

LINUX = "py3-none-linux_x86_64"


def repair(folder, wheels, platform="", variables=None, **settings):
    backend = BackendSettings.parse(settings, "the test")
    return Vendoring(backend, platform, variables or {}, folder / "out", print).repair_all(wheels)


def wheel_needing(folder, libraries, machine="x86_64"):
    """Its library links each of `libraries`, which are in the folder `host`."""
    compiler = "gcc" if machine == "x86_64" else f"{machine}-linux-gnu-gcc"
    for name in libraries:
        source = "int k(void) { return 7; }"
        compiled(folder / "host", name, source, f"-Wl,-soname,{name}", compiler=compiler)
    flags = ["-Wl,--no-as-needed", *(folder / "host" / name for name in libraries)]
    source = "int k(void); int PyInit_fast(void) { return k(); }"
    files = {"sample/fast.so": compiled(folder, "fast.so", source, *flags, compiler=compiler)}
    return make_wheel(folder, tag=f"py3-none-linux_{machine}", files=files)


def vendored(wheel):
    return [n.split("/")[1].split("-")[0] for n in members(wheel) if n.startswith("sample.libs/l")]


def test_the_wheel_loads_once_the_build_hosts_library_is_gone(tmp_path):
    wheel, found = wheel_needing(tmp_path, ["libk.so"]), {"LD_LIBRARY_PATH": str(tmp_path / "host")}
    [repaired] = repair(tmp_path, [wheel], "manylinux_2_28_x86_64", found)
    shutil.rmtree(tmp_path / "host")
    zipfile.ZipFile(repaired).extractall(tmp_path / "site")

    assert "manylinux_2_28_x86_64" in repaired.name
    program = "import ctypes; print(ctypes.CDLL('site/sample/fast.so').PyInit_fast())"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"7\n"


def test_what_others_supply_is_left_out(tmp_path):
    names = ["libk.so", "libusers.so.2", "libcuda.so.1", "libc10.so", "libcore.so"]
    wheel, found = wheel_needing(tmp_path, names), {"LD_LIBRARY_PATH": str(tmp_path / "host")}
    files = {"core/libcore.so": (tmp_path / "host/libcore.so").read_bytes()}
    core, pure = make_wheel(tmp_path, "core", tag=LINUX, files=files), make_wheel(tmp_path, "pure")
    settings = {"external-libraries": "libusers.so*", "requires": "torch"}

    repaired = repair(tmp_path, [wheel, core, pure], "", found, **settings)

    assert vendored(repaired[0]) == ["libk"]
    assert repaired[2] == pure


def test_a_cross_compiled_wheel_gets_its_own_machines_tag(tmp_path):
    require_cross_tools()
    wheel = wheel_needing(tmp_path, ["libk.so"], "aarch64")
    found = {"LD_LIBRARY_PATH": f"{tmp_path / 'host'}:/usr/aarch64-linux-gnu/lib"}
    [repaired] = repair(tmp_path, [wheel], "manylinux_2_28_aarch64", found)

    assert "manylinux_2_17_aarch64" in repaired.name
    assert vendored(repaired) == ["libk"]


def test_a_library_that_cannot_be_found_is_named(tmp_path):
    with pytest.raises(FailedError, match=r"(?s)libk\.so.*LD_LIBRARY_PATH"):
        repair(tmp_path, [wheel_needing(tmp_path, ["libk.so"])])


def test_a_platform_older_than_the_code_names_the_symbol(tmp_path):
    files = {"sample/fast.so": compiled(tmp_path, "fast.so", calling("gettid"))}
    with pytest.raises(FailedError, match=r"sample/fast\.so needs gettid@GLIBC_2\.30"):
        repair(tmp_path, [make_wheel(tmp_path, tag=LINUX, files=files)], "manylinux_2_28_x86_64")
