"""Reads a Windows extension module or library with pefile."""

from typing import IO

import pefile

from release.wheels.binaries.binary import Binary

_MACHINES = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "aarch64"}
_DOT_NET = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR"]
_IMPORTS = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]


def read_pe(file: IO[bytes], path: str, *, imports: bool) -> list[Binary]:
    with pefile.PE(file.name, fast_load=True) as pe:
        machine = _MACHINES.get(pe.FILE_HEADER.Machine)
        tables = pe.OPTIONAL_HEADER.DATA_DIRECTORY
        if machine is None or (len(tables) > _DOT_NET and tables[_DOT_NET].Size):
            return []
        if imports:
            pe.parse_data_directories([_IMPORTS])
        symbols: dict[str, str] = {}
        for library in getattr(pe, "DIRECTORY_ENTRY_IMPORT", ()):
            if library.dll.lower().startswith(b"python3"):
                symbols |= {each.name.decode(): "" for each in library.imports if each.name}
    is_extension = path.endswith(".pyd")
    return [Binary(path, "Windows", machine, is_extension=is_extension, imports=symbols)]
