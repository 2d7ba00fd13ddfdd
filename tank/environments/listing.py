"""Lists an environment's files, and takes out those that were added since an earlier listing."""

import os
from pathlib import Path

from tank.system.files import remove

Listing = dict[str, str]  # By relative path: a file's size and times, or "" for a folder.

_BYTECODE = "__pycache__"


def listing_of(folder: Path) -> Listing:
    """Without bytecode, and without the hidden files at the top, which are ours and uv's."""
    found = {}
    pending = [""]
    while pending:
        inner = pending.pop()
        with os.scandir(f"{folder}/{inner}") as entries:
            for entry in entries:
                if entry.name == _BYTECODE or (not inner and entry.name.startswith(".")):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    found[inner + entry.name] = ""
                    pending.append(f"{inner}{entry.name}/")
                else:
                    stat = entry.stat(follow_symlinks=False)
                    stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
                    found[inner + entry.name] = stamp
    return found


def size_of(listing: Listing) -> int:
    return sum(int(stamp.partition(" ")[0]) for stamp in listing.values() if stamp)


def restore(folder: Path, earlier: Listing, aside: Path) -> bool:
    """Moves what was added to `aside`. False if something of `earlier` has changed or gone."""
    now = listing_of(folder)
    if not earlier.items() <= now.items():
        return False
    for added in now.keys() - earlier.keys():
        parent = added.rpartition("/")[0]
        if not parent or parent in earlier:
            (aside / parent).mkdir(parents=True, exist_ok=True)
            (folder / added).rename(aside / added)
    for inner in (name for name, stamp in earlier.items() if not stamp):
        _remove_orphaned_bytecode(f"{folder}/{inner}")
    return True


def _remove_orphaned_bytecode(folder: str) -> None:
    """Python would take it for that of a new file with the same name, size and second."""
    cached = f"{folder}/{_BYTECODE}"
    for name in os.listdir(cached) if os.path.isdir(cached) else ():  # noqa: PTH112, PTH208
        if not os.path.isfile(f"{folder}/{name.partition('.')[0]}.py"):  # noqa: PTH113
            remove(Path(cached, name))
