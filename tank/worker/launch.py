"""Starts the worker: `python -I launch.py [MODULE] REQUESTS_FD REPLIES_FD`.

The package is loaded under a private name, so that the wheel may have a `tank` of its own.
"""

import contextlib
import faulthandler
import importlib
import importlib.util
import os
import signal
import sys
from pathlib import Path
from types import ModuleType

PRIVATE_NAME = "_shiptank_worker"


def import_worker(module: str) -> ModuleType:
    here = Path(__file__).parent
    spec = importlib.util.spec_from_file_location(
        PRIVATE_NAME, here / "__init__.py", submodule_search_locations=[str(here)]
    )
    assert spec is not None
    sys.modules.setdefault(PRIVATE_NAME, importlib.util.module_from_spec(spec))
    return importlib.import_module(f"{PRIVATE_NAME}.{module}")


def main() -> None:
    module = sys.argv[1] if len(sys.argv) > 3 else "serve"
    requests, replies = map(int, sys.argv[-2:])
    for descriptor in (requests, replies):
        os.set_inheritable(descriptor, False)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    with contextlib.suppress(OSError):
        # When memory runs out, the kernel should kill this worker and not the driver.
        Path("/proc/self/oom_score_adj").write_text("1000")

    import_worker(module).serve(requests, replies)
    # Engines can hang or crash in their destructors, and all replies have been sent.
    os._exit(0)


if __name__ == "__main__":
    main()
