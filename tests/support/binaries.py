"""Small real ELF files from gcc, and Mach-O headers from macholib."""

import io
import subprocess

from macholib import mach_o

EXTENSION = "PyInit_fast"


def compiled(folder, name, source="int k(void) { return 1; }", *flags, compiler="gcc"):
    """The bytes of a shared library, which stays in `folder` for others to link."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [compiler, "-shared", "-fPIC", "-w", "-xc", "-", "-xnone", "-o", name, *flags]
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)
    return (folder / name).read_bytes()


def calling(*functions, entry=EXTENSION):
    """C source that imports these functions. By default it is the extension module `fast`."""
    declared = "".join(f"int {name}();" for name in functions)
    called = "".join(f"{name}();" for name in functions)
    return f"{declared} int {entry}(void) {{ {called} return 0; }}"


def for_machine(elf, number):
    """The same ELF file, with another e_machine."""
    return elf[:18] + number.to_bytes(2, "little") + elf[20:]


def macho(cpu="arm64", minimum=(11, 0), needs=()):
    """The header and load commands of a macOS library."""
    body = io.BytesIO()

    def add(kind, command, text=b""):
        text += b"\0" * (-len(text) % 8)
        size = 8 + len(command.to_str()) + len(text)
        body.write(mach_o.load_command(kind, size, _endian_="<").to_str() + command.to_str() + text)

    minos = minimum[0] << 16 | minimum[1] << 8
    add(
        mach_o.LC_BUILD_VERSION, mach_o.build_version_command(platform=1, minos=minos, _endian_="<")
    )
    for library in needs:
        command = mach_o.dylib_command(name=24, _endian_="<")
        add(mach_o.LC_LOAD_DYLIB, command, library.encode() + b"\0")
    header = mach_o.mach_header_64(
        magic=mach_o.MH_MAGIC_64,
        cputype={"arm64": 0x100000C, "x86_64": 0x1000007}[cpu],
        filetype=mach_o.MH_DYLIB,
        ncmds=1 + len(needs),
        sizeofcmds=body.tell(),
        _endian_="<",
    )
    return header.to_str() + body.getvalue()


def universal(*slices):
    start = 4096
    table = mach_o.fat_header(mach_o.FAT_MAGIC, len(slices)).to_str()
    for number, data in enumerate(slices, start=1):
        table += mach_o.fat_arch(offset=start * number, size=len(data)).to_str()
    return b"".join(part.ljust(start, b"\0") for part in (table, *slices))
